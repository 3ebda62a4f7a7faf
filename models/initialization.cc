#include "models/initialization.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "absl/log/check.h"
#include "common/base/philox.h"

namespace shoal {
namespace {

constexpr int kDrawsPerBlock = 4;
using Draws = std::array<float, kDrawsPerBlock>;

// Strictly between 0 and 1: with 23 bits, adding the half is exact.
float Uniform(uint32_t bits) { return (static_cast<float>(bits >> 9) + 0.5F) * 0x1p-23F; }

absl::Span<float> ElementsOf(const Parameter& tensor, absl::Span<float> weights) {
  CHECK_LE(tensor.offset + tensor.size, static_cast<int64_t>(weights.size())) << tensor.name;
  return weights.subspan(tensor.offset, tensor.size);
}

template <typename Distribution>
void Fill(uint64_t seed, const Parameter& tensor, absl::Span<float> weights,
          Distribution distribution) {
  const PhiloxKey key = KeyFor(seed, RandomPurpose::kInitialWeights);
  const absl::Span<float> elements = ElementsOf(tensor, weights);
  for (int64_t i = 0; i < tensor.size;) {
    const int64_t block = (tensor.offset + i) / kDrawsPerBlock;
    const Draws draws = distribution(
        Philox(key, {static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32), 0, 0}));
    for (int64_t draw = (tensor.offset + i) % kDrawsPerBlock;
         draw < kDrawsPerBlock && i < tensor.size; ++draw) {
      elements[i++] = draws[draw];
    }
  }
}

}  // namespace

void FillNormal(uint64_t seed, const Parameter& tensor, float deviation,
                absl::Span<float> weights) {
  Fill(seed, tensor, weights, [deviation](const PhiloxBlock& bits) {
    // The Box-Muller transform.
    Draws draws;
    for (int i = 0; i < kDrawsPerBlock; i += 2) {
      const float radius = deviation * std::sqrt(-2 * std::log(Uniform(bits[i])));
      const float angle = 2 * std::numbers::pi_v<float> * Uniform(bits[i + 1]);
      draws[i] = radius * std::cos(angle);
      draws[i + 1] = radius * std::sin(angle);
    }
    return draws;
  });
}

void FillUniform(uint64_t seed, const Parameter& tensor, float bound, absl::Span<float> weights) {
  Fill(seed, tensor, weights, [bound](const PhiloxBlock& bits) {
    Draws draws;
    for (int i = 0; i < kDrawsPerBlock; ++i) draws[i] = bound * (2 * Uniform(bits[i]) - 1);
    return draws;
  });
}

void FillConstant(const Parameter& tensor, float value, absl::Span<float> weights) {
  std::ranges::fill(ElementsOf(tensor, weights), value);
}

}  // namespace shoal
