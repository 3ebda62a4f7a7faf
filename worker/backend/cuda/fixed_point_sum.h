#ifndef WORKER_BACKEND_CUDA_FIXED_POINT_SUM_H_
#define WORKER_BACKEND_CUDA_FIXED_POINT_SUM_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "common/tensors/flat_range.h"
#include "models/fixed_point_sum.h"
#include "worker/backend/cuda/gpu_streams.h"

namespace shoal::cuda {

// Implements DeviceGroup::MakeFixedPointSum. Each GPU keeps its own part until Finish. `streams`
// must outlive the result.
absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count, FlatRange summed,
                                                                 GpuStreams& streams);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_FIXED_POINT_SUM_H_
