#include "ps/coordinator/soonest_shares.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace shoal::ps {
namespace {

TEST(SoonestShares, NoOtherDivisionIsDoneSooner) {
  std::mt19937 random(1);
  const auto draw = [&random] { return 0.1 + static_cast<double>(random() % 100) / 10; };
  for (int trial = 0; trial < 500; ++trial) {
    const auto units = static_cast<int64_t>(1 + random() % 12);
    std::vector<double> sums = {0};
    while (std::ssize(sums) <= units) sums.push_back(sums.back() + (trial % 2 == 0 ? 1 : draw()));
    const auto work_before = [&sums](int64_t count) { return sums.at(count); };
    const std::vector<Taker> takers = {{draw()}, {draw()}, {draw(), draw() / 4}};

    double least = INFINITY;
    for (int64_t first = 0; first <= units; ++first) {
      for (int64_t second = 0; first + second <= units; ++second) {
        least = std::min(
            least, SecondsUntilDone({first, second, units - first - second}, takers, work_before));
      }
    }
    const std::vector<int64_t> shares = SoonestShares(units, takers, work_before);
    ASSERT_EQ(std::accumulate(shares.begin(), shares.end(), int64_t{0}), units) << trial;
    ASSERT_NEAR(SecondsUntilDone(shares, takers, work_before), least, 1e-6 * least) << trial;
  }
}

}  // namespace
}  // namespace shoal::ps
