#include "worker/backend/cpu/fixed_point_sum.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "common/tensors/fixed_point.h"
#include "gtest/gtest.h"
#include "worker/backend/cpu/test_support.h"

namespace shoal::cpu {
namespace {

using FixedPointSumTest = OperationTest;
INSTANTIATE_TEST_SUITE_P(Cpu, FixedPointSumTest, testing::ValuesIn(AllSettings()), SettingName);

TEST_P(FixedPointSumTest, RoundsEveryMagnitudeAndLeavesOutWhatDoesNotFit) {
  constexpr int kCount = 50'003;
  constexpr float kLimit = FixedPointLimit(3);
  Floats x = Random(kCount, kLimit / 2);
  std::vector<int64_t> expected(kCount);
  for (int i = 0; i < kCount; ++i) {
    x[i] = std::ldexp(x[i], -(i % 67));
    expected[i] = 3 * std::llrint(x[i] * kFixedPointUnitsPerOne);
  }
  const auto sum = MakeFixedPointSum(kCount, {0, kCount}, std::get<1>(GetParam())).value();
  const auto expect_sum = [&](bool whole) {
    sum->Clear();
    sum->Add({x.data(), x.data()}, kLimit);
    sum->Add({x.data()}, kLimit);
    EXPECT_EQ(sum->Finish().value(), whole);
    EXPECT_TRUE(sum->values() == absl::MakeConstSpan(expected));
  };
  expect_sum(true);
  for (const int place : {1, kCount - 1}) {
    expected[place] = 0;
    for (const float value : {std::numeric_limits<float>::quiet_NaN(), -kLimit, 1e30F}) {
      x[place] = value;
      expect_sum(false);
    }
    x[place] = 0;
    expect_sum(true);
  }
}

TEST_P(FixedPointSumTest, ReadsOnlyItsRange) {
  constexpr int kCount = 50'003;
  constexpr FlatRange kRange = {1001, 49'000};
  Floats x = Unset(kCount);
  std::vector<int64_t> expected(kRange.size());
  for (int64_t i = 0; i < kRange.size(); ++i) {
    x[kRange.begin + i] = static_cast<float>(i) / kFixedPointUnitsPerOne;
    expected[i] = i;
  }
  const auto sum = MakeFixedPointSum(kCount, kRange, std::get<1>(GetParam())).value();
  sum->Clear();
  sum->Add({x.data()}, 1);
  EXPECT_TRUE(sum->Finish().value());
  ASSERT_EQ(sum->values().size(), kCount);
  EXPECT_TRUE(sum->values().subspan(kRange.begin, kRange.size()) == absl::MakeConstSpan(expected));
}

}  // namespace
}  // namespace shoal::cpu
