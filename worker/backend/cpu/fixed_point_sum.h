#ifndef WORKER_BACKEND_CPU_FIXED_POINT_SUM_H_
#define WORKER_BACKEND_CPU_FIXED_POINT_SUM_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "common/tensors/flat_range.h"
#include "models/fixed_point_sum.h"

namespace shoal::cpu {

// Implements DeviceGroup::MakeFixedPointSum for any number of devices whose memory is the host's
// and whose operations finish before they return. The sum is one array, in `lent` if that is not
// null, which `threads` threads share out.
absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count, FlatRange summed,
                                                                 int threads,
                                                                 std::byte* lent = nullptr);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_FIXED_POINT_SUM_H_
