// Reads the numbers that a script reports with a lease.
#ifndef WORKER_PYTHON_SCRIPT_RESULTS_H_
#define WORKER_PYTHON_SCRIPT_RESULTS_H_

#include "absl/status/statusor.h"
#include "common/protocol/messages.h"
#include "common/scoring/mean.h"
#include "worker/python/requests.h"

namespace shoal::python {

// JSON has no NaN or infinity, so numbers that may be either come as text.
double NumberIn(const Json& text);

// Add up `terms`, each of which has a name, a sum and a count. They fail with InvalidArgument if
// the names or counts are more than a result of `lease` may have, or if a logged name is taken.
absl::StatusOr<Means> LoggedMeansIn(const Json& terms, const Lease& lease);
absl::StatusOr<Means> EvaluatedMeansIn(const Json& terms, const Lease& lease);

}  // namespace shoal::python

#endif  // WORKER_PYTHON_SCRIPT_RESULTS_H_
