#include "common/scoring/mean.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace shoal {
namespace {

Mean MeanOf(const std::vector<double>& terms) {
  Mean mean;
  for (const double term : terms) mean += {term, 1};
  return mean;
}

TEST(Mean, TermsOfAnySizeAddUpToTheSameBitsInAnyOrderAndGrouping) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    // Terms with few digits make ties and cancellations, and the wide ranges make long remainders.
    const int exponents = 1 + static_cast<int>(random() % (trial % 2 == 0 ? 120 : 2000));
    std::vector<double> terms(1 + random() % 60);
    for (double& term : terms) {
      const auto digits = static_cast<double>(random() % (trial % 3 == 0 ? 4 : 1U << 31));
      term = std::ldexp(random() % 2 == 0 ? digits : -digits,
                        static_cast<int>(random() % exponents) - exponents / 2 - 31);
    }
    const Mean expected = MeanOf(terms);
    std::ranges::shuffle(terms, random);
    std::vector<Mean> leases(1 + random() % 5);
    for (const double term : terms) leases[random() % leases.size()] += {term, 1};
    Mean total;
    for (const Mean& lease : leases) total += lease;
    ASSERT_EQ(total, expected) << trial;
    for (const double term : terms) total += {-term, -1};
    ASSERT_EQ(total, Mean()) << trial;
  }
}

TEST(Mean, TheSumIsTheNearestDouble) {
  EXPECT_EQ(MeanOf({1e30, 3e-20, -1e30}).sum, 3e-20);
  EXPECT_EQ(MeanOf({1, 0x1p-53}).sum, 1);
  EXPECT_EQ(MeanOf({1, 0x1p-53, 0x1p-200}).sum, 1 + 0x1p-52);
  EXPECT_EQ(MeanOf({1, 0x1p-53, -0x1p-200}).sum, 1);
}

TEST(Mean, ASumThatIsNotFiniteStaysSoUnlessItCountsNothing) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  EXPECT_EQ(MeanOf({1, 1e-30, kInfinity, 2}), (Mean{kInfinity, 4}));
  EXPECT_EQ(MeanOf({1e308, 1e308}), (Mean{kInfinity, 2}));
  EXPECT_TRUE(std::isnan(MeanOf({kInfinity, 1, -kInfinity}).sum));
  Mean errors;
  errors += {NAN, 0};
  errors += {2, 0};
  EXPECT_TRUE(std::isnan(errors.value()));
  errors += {1, 4};
  EXPECT_EQ(errors.value(), 0.75);
}

}  // namespace
}  // namespace shoal
