#include "common/protocol/int8_blocks.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "common/protocol/packing.h"

namespace shoal {
namespace {

using ::testing::Each;
using ::testing::IsNan;

RoundingNoise NoiseOfStep(uint32_t step) {
  return {KeyFor(7, RandomPurpose::kGradientRounding), step};
}

std::vector<float> DrawValues(std::mt19937& random, size_t count, float magnitude) {
  std::vector<float> values(count);
  for (float& value : values) {
    const float size = magnitude * std::exp2(-static_cast<float>(random() % 12));
    value = random() % 8 == 0 ? 0 : size * std::uniform_real_distribution<float>(-1, 1)(random);
  }
  return values;
}

std::vector<std::byte> Encoded(const std::vector<float>& values, const RoundingNoise& noise,
                               uint32_t position = 0) {
  std::vector<std::byte> blocks(Int8Bytes(values.size()));
  ToInt8Blocks(values, noise, position, blocks.data());
  return blocks;
}

std::vector<float> Rounded(std::vector<float> values, const RoundingNoise& noise) {
  FromInt8Blocks(Encoded(values, noise).data(), absl::MakeSpan(values));
  return values;
}

// Returns a bound on the scale of the block that holds `index`. A bf16 has 8 bits.
double ScaleAt(const std::vector<float>& values, size_t index) {
  double largest = 0;
  for (const float value : absl::MakeSpan(values).subspan(index - index % kInt8Block, kInt8Block)) {
    largest = std::max<double>(largest, std::abs(value));
  }
  return std::max(largest / 127 * (1 + 0x1p-7), 0x1p-120);
}

TEST(Int8Blocks, EveryInstructionSetGivesTheSameBytesWithinOneScaleOfEachValue) {
  for (int seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const size_t count = random() % 400;
    const std::vector<float> values =
        DrawValues(random, count, std::exp2(static_cast<float>(random() % 256) - 130));
    const std::vector<std::byte> blocks = Encoded(values, NoiseOfStep(seed));
    const std::vector<float> rounded = Rounded(values, NoiseOfStep(seed));
    for (size_t i = 0; i < count; ++i) {
      ASSERT_LE(std::abs(rounded[i] - values[i]), values[i] == 0 ? 0 : ScaleAt(values, i)) << seed;
    }
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_EQ(Encoded(values, NoiseOfStep(seed)), blocks) << hwy::TargetName(target);
      std::vector<float> sums = rounded;
      AddInt8Blocks(blocks.data(), absl::MakeSpan(sums));
      EXPECT_TRUE(std::ranges::equal(sums, rounded, {}, {}, [](float one) { return 2 * one; }));
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(Int8Blocks, TheMeanOfManyRoundingsIsTheValueEvenFarBelowTheScale) {
  constexpr int kSteps = 4000;
  std::mt19937 random(1);
  const std::vector<float> values = DrawValues(random, kInt8Block + 37, 1);
  std::vector<double> errors(values.size());
  for (int step = 0; step < kSteps; ++step) {
    const std::vector<float> rounded = Rounded(values, NoiseOfStep(step));
    for (size_t i = 0; i < values.size(); ++i) errors[i] += rounded[i] - values[i];
  }
  // One rounding deviates by at most half a scale, so these are five standard deviations.
  const double limit = 2.5 / std::sqrt(kSteps);
  double towards_zero = 0;
  double upwards = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double bias = errors[i] / kSteps / ScaleAt(values, i);
    EXPECT_LT(std::abs(bias), limit) << i;
    upwards += bias;
    towards_zero += values[i] > 0 ? -bias : bias;
  }
  EXPECT_LT(std::abs(upwards), limit * std::sqrt(values.size()));
  EXPECT_LT(std::abs(towards_zero), limit * std::sqrt(values.size()));
}

TEST(Int8Blocks, EachSeedStepLeaseChunkAndBlockHasItsOwnNoise) {
  std::vector<float> values(2 * kInt8Block, 0.5);
  values[0] = values[kInt8Block] = 127;
  const RoundingNoise noise = NoiseOfStep(0);
  const std::vector<std::byte> blocks = Encoded(values, noise);
  EXPECT_NE(Encoded(values, {KeyFor(8, RandomPurpose::kGradientRounding)}), blocks);
  EXPECT_NE(Encoded(values, {.key = noise.key, .step = 1}), blocks);
  EXPECT_NE(Encoded(values, {.key = noise.key, .first_sample = 1}), blocks);
  EXPECT_NE(Encoded(values, {.key = noise.key, .chunk = 1}), blocks);
  EXPECT_NE(Encoded(values, noise, /*position=*/1), blocks);
  const auto second = blocks.begin() + Int8Bytes(kInt8Block);
  EXPECT_FALSE(std::equal(blocks.begin(), second, second));
}

TEST(Int8Blocks, AValueThatIsNotFiniteSpoilsItsBlockAndNoOther) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  for (const float bad : {kInfinity, -kInfinity, std::nanf(""), -std::nanf("")}) {
    for (size_t at = kInt8Block; at < kInt8Block + 19; ++at) {
      std::vector<float> values(kInt8Block + 19, 127);
      values[at] = bad;
      const std::vector<float> rounded = Rounded(values, NoiseOfStep(0));
      EXPECT_THAT(absl::MakeSpan(rounded).first(kInt8Block), Each(127));
      EXPECT_THAT(absl::MakeSpan(rounded).subspan(kInt8Block), Each(IsNan()));
    }
  }
}

TEST(Int8Blocks, EachPartOfAChunkHasScalesOfItsOwn) {
  const auto values = std::make_shared<std::vector<float>>(400, 9);
  std::fill_n(values->begin() + 3, 130, 127);
  std::fill_n(values->begin() + 200, 5, -127 * 0x1p-20F);
  const Packing packing{WireFormat::kInt8, {{{3, 133}, {200, 205}}}};
  const Payload packed = Pack(packing, {values, absl::MakeConstSpan(*values)});
  EXPECT_EQ(packed.size(), 135 + 3 * 2);
  std::vector<float> unpacked(400, 9);
  Unpack(packing, packed, absl::MakeSpan(unpacked));
  EXPECT_EQ(unpacked, *values);
  EXPECT_EQ(WidenInt8(packing, packed, 400).bytes(),
            Pack({.parts = packing.parts}, {values, absl::MakeConstSpan(*values)}).bytes());
  EXPECT_FALSE(Suits(packing, 400, sizeof(int64_t)));
}

}  // namespace
}  // namespace shoal
