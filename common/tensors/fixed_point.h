// The arithmetic of train.deterministic. Each micro-batch's gradient is rounded to whole multiples
// of a unit, and integers add up to the same in any order and grouping. Everything is constexpr,
// which lets CUDA kernels call it.
#ifndef COMMON_TENSORS_FIXED_POINT_H_
#define COMMON_TENSORS_FIXED_POINT_H_

#include <cstdint>

namespace shoal {

// The unit is four digits finer than Adam's usual epsilon.
inline constexpr float kFixedPointUnitsPerOne = 0x1p40F;

// A micro-batch with an element that is not smaller than this counts as not finite. So the sum over
// a step's `micro_batches` cannot overflow, and whether a step is skipped does not depend on
// leases.
constexpr float FixedPointLimit(int64_t micro_batches) {
  return 0x1p62F / kFixedPointUnitsPerOne / static_cast<float>(micro_batches);
}

constexpr float FromFixedPoint(int64_t sum) {
  return static_cast<float>(sum) / kFixedPointUnitsPerOne;
}

}  // namespace shoal

#endif  // COMMON_TENSORS_FIXED_POINT_H_
