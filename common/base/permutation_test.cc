#include "common/base/permutation.h"

#include <gtest/gtest.h>

#include <set>

namespace shoal {
namespace {

TEST(Permutation, GivesEachNumberOnceAndCanBeInverted) {
  for (const int size : {1, 2, 7, 64, 65, 1000}) {
    const Permutation order(KeyFor(size, RandomPurpose::kShuffle), 3, size);
    std::set<int32_t> seen;
    for (int position = 0; position < size; ++position) {
      ASSERT_EQ(order.PositionOf(order.At(position)), position);
      seen.insert(order.At(position));
    }
    EXPECT_EQ(seen.size(), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

}  // namespace
}  // namespace shoal
