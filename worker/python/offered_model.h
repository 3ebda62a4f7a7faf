#ifndef WORKER_PYTHON_OFFERED_MODEL_H_
#define WORKER_PYTHON_OFFERED_MODEL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "common/tensors/parameters.h"
#include "worker/python/requests.h"
#include "worker/tables/row_arrays.h"

namespace shoal::python {

// Reads a request's `tables`. One beyond the limits is an InvalidArgument that names it.
absl::StatusOr<std::vector<TableSpec>> TablesIn(const Json& tables);
// Reads the `initial` rows of each of a request's `tables`.
std::vector<worker::RowArrays> RowArraysIn(const Json& tables);

// Reads an offer's `tensors` and `tables`.
absl::StatusOr<ParameterList> ParametersIn(const Json& tensors, const Json& tables);

// Reads what an offer says of the data, the base and the export's files.
absl::StatusOr<Manifest> ManifestIn(const Json& offer, const ParameterList& parameters,
                                    int64_t micro_batch_size);

// Applies model.freeze, and fails if nothing is left to train.
absl::Status Freeze(const Config& config, ParameterList& parameters);

// The line that the job prints about the model at its start.
std::string DescribeModel(const ParameterList& parameters, int64_t samples);

}  // namespace shoal::python

#endif  // WORKER_PYTHON_OFFERED_MODEL_H_
