// Whether a worker, or an earlier run, belongs to a job.
#ifndef PS_COORDINATOR_COMPATIBILITY_H_
#define PS_COORDINATOR_COMPATIBILITY_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ps/coordinator/job.h"

namespace shoal::ps {

// Fails, saying why, if a worker that makes `offer` would train something other than `job`.
absl::Status CheckOffer(const Job& job, const Offer& offer);

// Fails, saying why, if the run whose manifest was `earlier` cannot go on as `job`.
absl::Status CheckResume(const Job& job, const Manifest& earlier,
                         const std::vector<std::string>& allowed_changes);

// Says how `found` first differs from `expected`: "tensor head.bias, which is missing".
// Whether a tensor decays by default is no difference: a run keeps what it began with.
std::optional<std::string> FirstDifference(const ParameterList& expected,
                                           const ParameterList& found);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_COMPATIBILITY_H_
