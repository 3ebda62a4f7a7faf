#ifndef WORKER_BACKEND_CUDA_FIXED_POINT_SUM_H_
#define WORKER_BACKEND_CUDA_FIXED_POINT_SUM_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "models/fixed_point_sum.h"
#include "worker/backend/cuda/device_lease.h"
#include "worker/backend/cuda/gpu_streams.h"

namespace shoal::cuda {

// Implements DeviceGroup::MakeFixedPointSum. Each GPU keeps its own part until Finish, which leaves
// the values undefined in the ranges that `unused` names at that time. `host`, unless null, is
// pinned memory for the values. While `device_lease` is active, Finish leaves the sum with it
// instead. `streams`, `unused` and `device_lease` must outlive the result.
absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(
    int64_t count, FlatRange summed, GpuStreams& streams, Owned<std::byte> host,
    const absl::Span<const FlatRange>& unused, DeviceLease& device_lease);

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_FIXED_POINT_SUM_H_
