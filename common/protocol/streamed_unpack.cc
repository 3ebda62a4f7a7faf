#include "common/protocol/streamed_unpack.h"

#include <hwy/cache_control.h>

#include <cstddef>

#include "common/protocol/packing.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/protocol/streamed_unpack.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

namespace hn = hwy::HWY_NAMESPACE;

// Sets `chunk` to load(tag, index). Only aligned vectors can be streamed.
template <typename Load>
HWY_INLINE void StreamInto(absl::Span<float> chunk, const Load& load) {
  const hn::ScalableTag<float> whole;
  const hn::CappedTag<float, 1> one;
  float* const to = chunk.data();
  size_t i = 0;
  for (; i < chunk.size() && !hn::IsAligned(whole, to + i); ++i) to[i] = hn::GetLane(load(one, i));
  for (; i + hn::Lanes(whole) <= chunk.size(); i += hn::Lanes(whole)) {
    hn::Stream(load(whole, i), whole, to + i);
  }
  for (; i < chunk.size(); ++i) to[i] = hn::GetLane(load(one, i));
  hwy::FlushStream();  // No lock orders streamed writes.
}

void StreamFloats(const float* values, absl::Span<float> chunk) {
  StreamInto(chunk, [values](auto d, size_t i) HWY_ATTR { return hn::LoadU(d, values + i); });
}

void StreamHalves(const uint16_t* halves, absl::Span<float> chunk) {
  StreamInto(chunk, [halves](auto d, size_t i) HWY_ATTR {
    const auto narrow = hn::LoadU(hn::Rebind<uint16_t, decltype(d)>(), halves + i);
    const auto words = hn::PromoteTo(hn::Rebind<uint32_t, decltype(d)>(), narrow);
    return hn::BitCast(d, hn::ShiftLeft<16>(words));
  });
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {

HWY_EXPORT(StreamFloats);
HWY_EXPORT(StreamHalves);

void UnpackPastCache(const Packing& packing, const Payload& packed, absl::Span<float> chunk) {
  if (packing == Packing()) {
    HWY_DYNAMIC_DISPATCH(StreamFloats)(packed.As<float>().data(), chunk);
  } else if (packing == Packing{WireFormat::kBf16}) {
    HWY_DYNAMIC_DISPATCH(StreamHalves)(packed.As<uint16_t>().data(), chunk);
  } else {
    Unpack(packing, packed, chunk);
  }
}

}  // namespace shoal
#endif  // HWY_ONCE
