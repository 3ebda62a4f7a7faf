// What the loops of the int8 wire share. This file is included once for each instruction set, after
// hwy/foreach_target.h.
#if defined(COMMON_PROTOCOL_VECTOR_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COMMON_PROTOCOL_VECTOR_STEPS_INL_H_
#undef COMMON_PROTOCOL_VECTOR_STEPS_INL_H_
#else
#define COMMON_PROTOCOL_VECTOR_STEPS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

namespace hn = hwy::HWY_NAMESPACE;

using WholeVector = hn::ScalableTag<float>;
using OneLane = hn::CappedTag<float, 1>;

// Calls step(tag, index) for whole vectors, and then for single elements.
template <typename Step>
HWY_INLINE void ForEachVector(size_t count, const Step& step) {
  const size_t lanes = hn::Lanes(WholeVector());
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) step(WholeVector(), i);
  for (; i < count; ++i) step(OneLane(), i);
}

// Returns the largest magnitude among load(tag, index), which is NaN if any of them is. The bits
// are compared as integers, because the instructions for floats may drop a NaN.
template <typename Load>
HWY_INLINE float LargestMagnitude(size_t count, const Load& load) {
  const hn::RebindToSigned<WholeVector> integers;
  const size_t lanes = hn::Lanes(integers);
  auto by_lane = hn::Zero(integers);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    by_lane = hn::Max(by_lane, hn::BitCast(integers, hn::Abs(load(WholeVector(), i))));
  }
  int32_t largest = hn::ReduceMax(integers, by_lane);
  for (; i < count; ++i) {
    largest = std::max(largest, std::bit_cast<int32_t>(hn::GetLane(hn::Abs(load(OneLane(), i)))));
  }
  return std::bit_cast<float>(largest);
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // COMMON_PROTOCOL_VECTOR_STEPS_INL_H_
