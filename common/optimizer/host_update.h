#ifndef COMMON_OPTIMIZER_HOST_UPDATE_H_
#define COMMON_OPTIMIZER_HOST_UPDATE_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "common/optimizer/host_kernels.h"
#include "common/optimizer/update_plan.h"
#include "common/protocol/messages.h"

namespace shoal {

// Applies `plan` to the range of the flat space that starts at `offset` and is as long as `sum`.
// The arrays start at that range too, and each array of `after` may be that of `before`.
void UpdateRange(const UpdatePlan& plan, int64_t offset, absl::Span<const float> sum,
                 HostArrays<const float> before, HostArrays<float> after);

// Returns LAMB's norms for the range that is `chunk`, under a plan from Optimizer::PlanMeasurement.
std::vector<TensorNorms> MeasureRange(const UpdatePlan& plan, int chunk, int64_t offset,
                                      absl::Span<const float> sum, HostArrays<const float> before);

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_HOST_UPDATE_H_
