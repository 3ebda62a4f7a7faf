#include "common/tables/buckets.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "common/protocol/limits.h"

namespace shoal {
namespace {

using testing::ElementsAre;

// Stored checkpoints depend on the values of this test and the next.
TEST(BucketsTest, AnIdKeepsItsBucket) {
  auto buckets_of_ids = [](int buckets) {
    std::vector<int> found;
    for (const int64_t id : {0L, 1L, 2L, -1L, 123456789L, 1L << 40, INT64_MAX, INT64_MIN}) {
      found.push_back(BucketOf(id, buckets));
    }
    return found;
  };
  EXPECT_THAT(buckets_of_ids(1), testing::Each(0));
  EXPECT_THAT(buckets_of_ids(7), ElementsAre(0, 2, 6, 4, 6, 0, 2, 1));
  EXPECT_THAT(buckets_of_ids(64), ElementsAre(0, 21, 54, 45, 60, 0, 22, 9));
  EXPECT_THAT(buckets_of_ids(4096), ElementsAre(0, 1385, 3517, 2893, 3873, 10, 1446, 604));
}

TEST(BucketsTest, AModelKeepsItsNumberOfBuckets) {
  const TableSpec any_ids{.width = 8};
  const TableSpec full{.rows = 1 << 22, .width = 32};
  EXPECT_EQ(BucketsFor({}), 0);
  EXPECT_EQ(BucketsFor({{.rows = 1, .width = 1}}), 64);
  EXPECT_EQ(BucketsFor({full}), 64);
  EXPECT_EQ(BucketsFor({{.rows = 65 << 16, .width = 32}}), 128);
  EXPECT_EQ(BucketsFor({full, full, full}), 256);
  EXPECT_EQ(BucketsFor({any_ids}), 1024);
  EXPECT_EQ(BucketsFor({full, any_ids}), 1024);
  EXPECT_EQ(BucketsFor({any_ids, {.rows = 1 << 27, .width = 32}}), 2048);
  EXPECT_EQ(BucketsFor(std::vector<TableSpec>(kMaxTables,
                                              {.rows = kMaxTableRows, .width = kMaxTableWidth})),
            4096);
}

TEST(BucketsTest, IdsWithAnyStrideSpreadEvenly) {
  constexpr int kIdsPerBucket = 40;
  for (const int buckets : {7, 64, 1024}) {
    for (const int64_t stride : {1L, -1L, 2L, 64L, 1000L, 1024L, 1L << 20, 1L << 32, 1L << 47}) {
      std::vector<int> counts(buckets);
      for (int i = 0; i < kIdsPerBucket * buckets; ++i) ++counts.at(BucketOf(i * stride, buckets));
      double chi_squared = 0;
      for (const int count : counts) {
        chi_squared += std::pow(count - kIdsPerBucket, 2) / kIdsPerBucket;
      }
      // The bound is four standard deviations above what chance would give.
      EXPECT_LT(chi_squared, buckets - 1 + 4 * std::sqrt(2 * (buckets - 1)))
          << buckets << " buckets, stride " << stride;
    }
  }
}

}  // namespace
}  // namespace shoal
