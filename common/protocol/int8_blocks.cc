#include "common/protocol/int8_blocks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/protocol/int8_blocks.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/base/simd/philox-inl.h"
#include "common/protocol/vector_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)
namespace {

// A value takes 16 random bits, so one counter of Philox serves eight.
constexpr size_t kCountersPerBlock = kInt8Block / 8;
using BlockNoise = std::array<uint16_t, kInt8Block>;

HWY_INLINE void DrawNoise(const RoundingNoise& noise, uint64_t position, BlockNoise& bits) {
  const PhiloxLanes d;
  const hn::Rebind<uint32_t, PhiloxLanes> words;
  std::array<uint32_t, 4 * kCountersPerBlock> drawn;
  for (size_t i = 0; i < kCountersPerBlock; i += hn::Lanes(d)) {
    auto word0 = hn::Iota(d, position * kCountersPerBlock + i);
    auto word1 = hn::Set(d, noise.chunk);
    auto word2 = hn::Set(d, noise.first_sample);
    auto word3 = hn::Set(d, noise.step);
    PhiloxInLanes(noise.key, word0, word1, word2, word3);
    const size_t count = std::min(hn::Lanes(d), kCountersPerBlock);
    hn::StoreN(hn::TruncateTo(words, word0), words, &drawn[i], count);
    hn::StoreN(hn::TruncateTo(words, word1), words, &drawn[i + kCountersPerBlock], count);
    hn::StoreN(hn::TruncateTo(words, word2), words, &drawn[i + 2 * kCountersPerBlock], count);
    hn::StoreN(hn::TruncateTo(words, word3), words, &drawn[i + 3 * kCountersPerBlock], count);
  }
  bits = std::bit_cast<BlockNoise>(drawn);
}

// Returns the bits of the smallest bf16 scale at which `largest` fits a byte.
HWY_INLINE uint16_t ScaleFor(float largest) {
  constexpr uint16_t kNan = 0x7fc0;
  constexpr float kLeastScale = 0x1p-120F;  // The scale's inverse must be finite.
  if (!std::isfinite(largest)) return kNan;
  const auto bits = std::bit_cast<uint32_t>(std::max(largest / 127, kLeastScale));
  return static_cast<uint16_t>((bits + 0xffff) >> 16);
}

HWY_INLINE float Widened(uint16_t scale) { return std::bit_cast<float>(uint32_t{scale} << 16); }

// Calls take(tag, value's address, vector) for all the values in `blocks`.
template <typename Take>
HWY_INLINE void ForEachDecoded(const std::byte* blocks, absl::Span<float> values,
                               const Take& take) {
  for (size_t first = 0; first < values.size(); first += kInt8Block) {
    const std::byte* const block = blocks + Int8Bytes(first);
    uint16_t scale_bits = 0;
    std::memcpy(&scale_bits, block, sizeof(scale_bits));
    const float scale = Widened(scale_bits);
    const auto* const bytes = reinterpret_cast<const int8_t*>(block + sizeof(scale_bits));
    float* const to = values.data() + first;
    ForEachVector(std::min(kInt8Block, values.size() - first), [&](auto d, size_t i) HWY_ATTR {
      const auto narrow = hn::LoadU(hn::Rebind<int8_t, decltype(d)>(), bytes + i);
      const auto wide = hn::PromoteTo(hn::RebindToSigned<decltype(d)>(), narrow);
      take(d, to + i, hn::Mul(hn::ConvertTo(d, wide), hn::Set(d, scale)));
    });
  }
}

}  // namespace

void ToInt8Blocks(absl::Span<const float> values, const RoundingNoise& noise, uint32_t position,
                  std::byte* blocks) {
  for (size_t first = 0; first < values.size(); first += kInt8Block) {
    const size_t count = std::min(kInt8Block, values.size() - first);
    const float* const from = values.data() + first;
    const float largest = LargestMagnitude(
        count, [from](auto d, size_t i) HWY_ATTR { return hn::LoadU(d, from + i); });
    const uint16_t scale = ScaleFor(largest);
    std::byte* const block = blocks + Int8Bytes(first);
    std::memcpy(block, &scale, sizeof(scale));
    auto* const bytes = reinterpret_cast<int8_t*>(block + sizeof(scale));
    if (largest == 0 || !std::isfinite(largest)) {
      std::fill_n(bytes, count, 0);
      continue;
    }
    BlockNoise bits;
    DrawNoise(noise, position + first, bits);
    // In units of 2^-16 of the scale, adding the noise and dropping those 16 bits is exact.
    const float inverse = 1 / Widened(scale);
    ForEachVector(count, [&](auto d, size_t i) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> integers;
      const hn::Rebind<int8_t, decltype(d)> narrow;
      const auto scaled = hn::Mul(hn::LoadU(d, from + i), hn::Set(d, inverse));
      const auto fine = hn::NearestInt(hn::Mul(scaled, hn::Set(d, 0x1p16F)));
      const auto random =
          hn::PromoteTo(integers, hn::LoadU(hn::Rebind<uint16_t, decltype(d)>(), &bits[i]));
      hn::StoreU(hn::DemoteTo(narrow, hn::ShiftRight<16>(hn::Add(fine, random))), narrow,
                 bytes + i);
    });
  }
}

void FromInt8Blocks(const std::byte* blocks, absl::Span<float> values) {
  ForEachDecoded(blocks, values,
                 [](auto d, float* to, auto value) HWY_ATTR { hn::StoreU(value, d, to); });
}

void AddInt8Blocks(const std::byte* blocks, absl::Span<float> sums) {
  ForEachDecoded(blocks, sums, [](auto d, float* to, auto value) HWY_ATTR {
    hn::StoreU(hn::Add(hn::LoadU(d, to), value), d, to);
  });
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal {

HWY_EXPORT(ToInt8Blocks);
HWY_EXPORT(FromInt8Blocks);
HWY_EXPORT(AddInt8Blocks);

void ToInt8Blocks(absl::Span<const float> values, const RoundingNoise& noise, uint32_t position,
                  std::byte* blocks) {
  HWY_DYNAMIC_DISPATCH(ToInt8Blocks)(values, noise, position, blocks);
}

void FromInt8Blocks(const std::byte* blocks, absl::Span<float> values) {
  HWY_DYNAMIC_DISPATCH(FromInt8Blocks)(blocks, values);
}

void AddInt8Blocks(const std::byte* blocks, absl::Span<float> sums) {
  HWY_DYNAMIC_DISPATCH(AddInt8Blocks)(blocks, sums);
}

}  // namespace shoal
#endif  // HWY_ONCE
