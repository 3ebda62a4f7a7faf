#include "common/protocol/weight_changes.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/protocol/weight_changes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/protocol/vector_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)
namespace {

// Between these limits no product of a weight, a spacing or its inverse overflows or is subnormal
// where that matters, so the bits do not depend on whether a thread flushes subnormal numbers.
constexpr float kLeastSpacing = 0x1p-100F;
constexpr float kHuge = 0x1p100F;
// A byte tells 256 multiples apart. The rest of the half covers the roundings on both sides.
constexpr float kReachInSpacings = 126;
// Every multiple of a spacing that is this share of the largest weight is a float.
constexpr float kFinestShare = 0x1p-22F;

// Returns the biased exponent of the first power of two that is at least `least`.
HWY_INLINE uint8_t ExponentFrom(float least) {
  return static_cast<uint8_t>((std::bit_cast<uint32_t>(least) + 0x7fffff) >> 23);
}

HWY_INLINE float SpacingOf(uint8_t exponent) {
  return std::bit_cast<float>(uint32_t{exponent} << 23);
}

// The checksum adds up a hash of each weight. A wrong multiple is off by a multiple of 256, and
// such errors could cancel in a plain sum.
HWY_INLINE uint32_t Checksum(const float* weights, size_t count) {
  auto hashes = [weights](auto d, size_t i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> words;
    auto hash = hn::BitCast(words, hn::LoadU(d, weights + i));
    hash = hn::Mul(hn::Xor(hash, hn::ShiftRight<16>(hash)), hn::Set(words, 0x9e3779b1U));
    return hn::Xor(hash, hn::ShiftRight<15>(hash));
  };
  const hn::RebindToUnsigned<WholeVector> words;
  auto by_lane = hn::Zero(words);
  size_t i = 0;
  for (; i + hn::Lanes(words) <= count; i += hn::Lanes(words)) {
    by_lane = hn::Add(by_lane, hashes(WholeVector(), i));
  }
  uint32_t sum = hn::ReduceSum(words, by_lane);
  for (; i < count; ++i) sum += hn::GetLane(hashes(OneLane(), i));
  return sum;
}

}  // namespace

// Fills `payload`, which has ChangeBytes, and the bounds of `change`.
bool WriteChange(absl::Span<const float> weights, const float* before, const float* reach,
                 float* rounded, uint8_t* payload, WeightChange& change) {
  uint8_t* const exponents = payload + sizeof(uint32_t);
  uint32_t checksum = 0;
  for (size_t block = 0; block < ChangeBlocks(weights.size()); ++block) {
    const size_t first = block * kChangeBlock;
    const size_t count = std::min(kChangeBlock, weights.size() - first);
    const float* const from = weights.data() + first;
    const float largest =
        LargestMagnitude(count, [&](auto d, size_t i) HWY_ATTR { return hn::LoadU(d, from + i); });
    const float move = LargestMagnitude(count, [&](auto d, size_t i) HWY_ATTR {
      return hn::Sub(hn::LoadU(d, from + i), hn::LoadU(d, before + first + i));
    });
    const bool in_range = largest + move + reach[block] < kHuge;  // NaN is not.
    if (!in_range) return false;
    exponents[block] = ExponentFrom(std::max(
        {(reach[block] + move) / kReachInSpacings, largest * kFinestShare, kLeastSpacing}));
    const float spacing = SpacingOf(exponents[block]);
    const float inverse = 1 / spacing;
    change.errors[block] = spacing / 2;
    change.moves[block] = move + spacing / 2;
    uint8_t* const bytes = exponents + ChangeBlocks(weights.size()) + first;
    float* const to = rounded + first;
    ForEachVector(count, [=](auto d, size_t i) HWY_ATTR {
      const hn::Rebind<uint8_t, decltype(d)> narrow;
      const auto multiple = hn::NearestInt(hn::Mul(hn::LoadU(d, from + i), hn::Set(d, inverse)));
      hn::StoreU(hn::Mul(hn::ConvertTo(d, multiple), hn::Set(d, spacing)), d, to + i);
      const auto word = hn::BitCast(hn::RebindToUnsigned<decltype(d)>(), multiple);
      hn::StoreU(hn::TruncateTo(narrow, word), narrow, bytes + i);
    });
    checksum += Checksum(to, count);
  }
  std::memcpy(payload, &checksum, sizeof(checksum));
  return true;
}

bool ReadChange(const uint8_t* payload, absl::Span<float> weights) {
  const uint8_t* const exponents = payload + sizeof(uint32_t);
  uint32_t checksum = 0;
  for (size_t block = 0; block < ChangeBlocks(weights.size()); ++block) {
    const size_t first = block * kChangeBlock;
    const size_t count = std::min(kChangeBlock, weights.size() - first);
    const float spacing = SpacingOf(exponents[block]);
    if (spacing < kLeastSpacing || spacing > kHuge) return false;
    const float inverse = 1 / spacing;
    const uint8_t* const bytes = exponents + ChangeBlocks(weights.size()) + first;
    float* const held = weights.data() + first;
    ForEachVector(count, [=](auto d, size_t i) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> integers;
      const auto near = hn::NearestInt(hn::Mul(hn::LoadU(d, held + i), hn::Set(d, inverse)));
      const auto byte =
          hn::PromoteTo(integers, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), bytes + i));
      const auto distance = hn::ShiftRight<24>(hn::ShiftLeft<24>(hn::Sub(byte, near)));
      const auto multiple = hn::ConvertTo(d, hn::Add(near, distance));
      hn::StoreU(hn::Mul(multiple, hn::Set(d, spacing)), d, held + i);
    });
    checksum += Checksum(held, count);
  }
  return std::memcmp(payload, &checksum, sizeof(checksum)) == 0;
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {

HWY_EXPORT(WriteChange);
HWY_EXPORT(ReadChange);

std::optional<WeightChange> MakeChange(absl::Span<const float> weights, const float* before,
                                       absl::Span<const float> reach, float* rounded) {
  const size_t bytes = ChangeBytes(weights.size());
  const std::shared_ptr<uint8_t[]> payload(new uint8_t[bytes]);
  WeightChange change{{payload, absl::MakeConstSpan(payload.get(), bytes)},
                      std::vector<float>(reach.size()),
                      std::vector<float>(reach.size())};
  if (!HWY_DYNAMIC_DISPATCH(WriteChange)(weights, before, reach.data(), rounded, payload.get(),
                                         change)) {
    return std::nullopt;
  }
  return change;
}

bool ApplyChange(const Payload& change, absl::Span<float> weights) {
  return change.size() == ChangeBytes(weights.size()) &&
         HWY_DYNAMIC_DISPATCH(ReadChange)(change.As<uint8_t>().data(), weights);
}

}  // namespace shoal
#endif  // HWY_ONCE
