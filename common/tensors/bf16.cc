#include "common/tensors/bf16.h"

#include <hwy/cache_control.h>

#include <cstddef>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/tensors/bf16.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

namespace hn = hwy::HWY_NAMESPACE;

// Calls body(tag, index) for whole vectors, and then for single elements.
template <typename Body>
HWY_INLINE void VectorsThenElements(size_t count, const Body& body) {
  const hn::ScalableTag<float> whole;
  size_t i = 0;
  for (; i + hn::Lanes(whole) <= count; i += hn::Lanes(whole)) body(whole, i);
  for (; i < count; ++i) body(hn::CappedTag<float, 1>(), i);
}

// Asks for the floats a kibibyte past `at`, since the processor's own prefetching stops at the end
// of each page. A prefetch may name any address.
HWY_INLINE void PrefetchAhead(const float* at) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  hwy::Prefetch(reinterpret_cast<const float*>(reinterpret_cast<uintptr_t>(at) + 1024));
}

// Rounds with integer arithmetic, because the native instructions differ on subnormal numbers.
void ToBf16(absl::Span<const float> values, uint16_t* halves) {
  VectorsThenElements(values.size(), [from = values.data(), halves](auto d, size_t i) HWY_ATTR {
    const hn::Rebind<uint32_t, decltype(d)> words;
    const hn::Rebind<uint16_t, decltype(d)> narrow;
    PrefetchAhead(from + i);
    const auto value = hn::LoadU(d, from + i);
    const auto bits = hn::BitCast(words, value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto rounded = hn::ShiftRight<16>(hn::Add(bits, hn::Add(odd, hn::Set(words, 0x7fff))));
    const auto half =
        hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value)), hn::Set(words, 0x7fc0), rounded);
    hn::StoreU(hn::TruncateTo(narrow, half), narrow, halves + i);
  });
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> Widen(Tag d, const uint16_t* halves) {
  const auto narrow = hn::LoadU(hn::Rebind<uint16_t, Tag>(), halves);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::Rebind<uint32_t, Tag>(), narrow)));
}

void FromBf16(absl::Span<const uint16_t> halves, float* values) {
  VectorsThenElements(halves.size(), [from = halves.data(), values](auto d, size_t i) HWY_ATTR {
    PrefetchAhead(values + i);
    hn::StoreU(Widen(d, from + i), d, values + i);
  });
}

void AddBf16(absl::Span<const uint16_t> halves, float* sums) {
  VectorsThenElements(halves.size(), [from = halves.data(), sums](auto d, size_t i) HWY_ATTR {
    PrefetchAhead(sums + i);
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), Widen(d, from + i)), d, sums + i);
  });
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {

HWY_EXPORT(ToBf16);
HWY_EXPORT(FromBf16);
HWY_EXPORT(AddBf16);

void ToBf16(absl::Span<const float> values, uint16_t* halves) {
  HWY_DYNAMIC_DISPATCH(ToBf16)(values, halves);
}

void FromBf16(absl::Span<const uint16_t> halves, float* values) {
  HWY_DYNAMIC_DISPATCH(FromBf16)(halves, values);
}

void AddBf16(absl::Span<const uint16_t> halves, float* sums) {
  HWY_DYNAMIC_DISPATCH(AddBf16)(halves, sums);
}

}  // namespace shoal
#endif  // HWY_ONCE
