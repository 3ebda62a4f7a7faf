#include "common/base/exact_sum.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace shoal {
namespace {

using Limits = std::numeric_limits<float>;

ExactSum SumOf(const std::vector<float>& values) {
  ExactSum sum;
  for (const float value : values) sum.Add(value);
  return sum;
}

TEST(ExactSumTest, GivesBackTheMagnitudeOfOneFloatWithAnyExponent) {
  EXPECT_EQ(ExactSum().value(), 0);
  for (uint32_t exponent = 0; exponent < 255; ++exponent) {
    for (const uint32_t fraction : {0, 1, 0x345678, 0x7fffff}) {
      const auto value = std::bit_cast<float>(exponent << 23 | fraction);
      ASSERT_EQ(SumOf({value}).value(), value);
      ASSERT_EQ(SumOf({-value}).value(), value);
    }
  }
}

TEST(ExactSumTest, IsTheSameInAnyOrderAndGrouping) {
  std::mt19937 random(1);
  std::vector<float> values(2000);
  long double expected = 0;  // NOLINT(google-runtime-float): a double would round too often.
  for (float& value : values) {
    value = std::ldexp(static_cast<float>(random()), static_cast<int>(random() % 60) - 50);
    expected += value;
  }
  const ExactSum whole = SumOf(values);
  EXPECT_DOUBLE_EQ(whole.value(), static_cast<double>(expected));
  for (int groups = 1; groups < 10; ++groups) {
    std::ranges::shuffle(values, random);
    std::vector<ExactSum> parts(groups);
    for (const float value : values) parts[random() % groups].Add(value);
    ExactSum total;
    for (const ExactSum& part : parts) total += part;
    EXPECT_EQ(total, whole);
  }
}

TEST(ExactSumTest, KeepsWhatDoublesWouldRoundAway) {
  std::vector<float> values(1025, 1);
  values[0] = 0x1p60F;
  EXPECT_EQ(SumOf(values).value(), 0x1p60 + 1024);
}

TEST(ExactSumTest, HasRoomForItsMostAddends) {
  // The first value is the largest of its bin.
  for (const float value : {std::nextafter(2.0F, 0.0F), Limits::max()}) {
    ExactSum sum = SumOf({value});
    for (int doublings = 0; doublings < 32; ++doublings) sum += ExactSum(sum);
    EXPECT_EQ(sum.value(), 0x1p32 * value);
  }
}

TEST(ExactSumTest, IsNotANumberAfterAnAddendThatIsNotFinite) {
  for (const float bad : {Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}) {
    ExactSum sum = SumOf({1});
    sum += SumOf({bad, 2});
    EXPECT_TRUE(std::isnan(sum.value()));
  }
}

}  // namespace
}  // namespace shoal
