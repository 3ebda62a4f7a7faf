#ifndef WORKER_BACKEND_CPU_FIXED_POINT_SUM_H_
#define WORKER_BACKEND_CPU_FIXED_POINT_SUM_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "common/tensors/flat_range.h"
#include "models/fixed_point_sum.h"

namespace shoal {

// As DeviceGroup::MakeFixedPointSum, for any number of devices whose memory is the host's and whose
// operations finish before they return. It keeps one array, which `threads` threads share out.
absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeCpuFixedPointSum(int64_t count, FlatRange summed,
                                                                    int threads,
                                                                    std::byte* lent = nullptr);

}  // namespace shoal

#endif  // WORKER_BACKEND_CPU_FIXED_POINT_SUM_H_
