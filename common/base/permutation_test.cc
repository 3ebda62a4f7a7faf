#include "common/base/permutation.h"

#include <gtest/gtest.h>

#include <set>

namespace shoal {
namespace {

TEST(Permutation, GivesEachNumberOnceAndCanBeInverted) {
  for (const int size : {1, 2, 7, 64, 65, 1000}) {
    const Permutation order(KeyFor(size, RandomPurpose::kShuffle), 3, size);
    std::set<int64_t> seen;
    for (int position = 0; position < size; ++position) {
      ASSERT_EQ(order.PositionOf(order.At(position)), position);
      seen.insert(order.At(position));
    }
    EXPECT_EQ(seen.size(), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(Permutation, ReachesNumbersBeyond32Bits) {
  for (const int64_t size : {int64_t{5} << 30, (int64_t{1} << 40) + 3, int64_t{1} << 62}) {
    const Permutation order(KeyFor(1, RandomPurpose::kShuffle), 0, size);
    std::set<int64_t> seen;
    for (int64_t position = size - 100; position < size; ++position) {
      ASSERT_EQ(order.PositionOf(order.At(position)), position);
      seen.insert(order.At(position));
    }
    EXPECT_EQ(seen.size(), 100);
    EXPECT_GE(*seen.begin(), 0);
    EXPECT_GT(*seen.rbegin(), size / 10 * 9);
    EXPECT_LT(*seen.rbegin(), size);
  }
}

}  // namespace
}  // namespace shoal
