#include "ps/coordinator/pace.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

namespace shoal::ps {
namespace {

TEST(PaceTest, OnlyTheVerySlowAreLeftOutAndOnlyUpToATenthOfAllSpeed) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<double> speeds(1 + random() % 30);
    for (double& speed : speeds) speed = static_cast<double>(1 << random() % 8);
    const double useful = SlowestUsefulSpeed(speeds);
    std::ranges::sort(speeds);
    double allowance = 0.1 * std::accumulate(speeds.begin(), speeds.end(), 0.0);
    auto first = speeds.begin();
    while (4 * *first < speeds.back() && *first <= allowance) allowance -= *first++;
    EXPECT_EQ(useful, *first) << trial;
  }
}

}  // namespace
}  // namespace shoal::ps
