#include "common/tables/row_forms.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace shoal {
namespace {

using testing::ElementsAre;

std::vector<TableSpec> Tables() {
  return {{.rows = 10, .width = 3},
          {.width = 2, .min_count = 2},
          {.width = 5, .expire_after_steps = 4},
          {.width = 4, .min_count = 2, .expire_after_steps = 4, .frozen = true}};
}

TEST(RowFormsTest, OnlyATableThatCountsPushesACount) {
  EXPECT_THAT(GradientsForm(Tables(), /*fixed_point=*/false), ElementsAre(12, 12, 20, 16));
  EXPECT_THAT(GradientsForm(Tables(), /*fixed_point=*/true), ElementsAre(24, 24, 40, 32));
}

TEST(RowFormsTest, RequestsHaveNoRecordsAndWeightsHaveOnlyRows) {
  EXPECT_THAT(IdsForm(Tables()), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(WeightsForm(Tables()), ElementsAre(12, 8, 20, 16));
}

// Stored checkpoints depend on these sizes.
TEST(RowFormsTest, StateHasTheOptimizersFloatsAndALastStepAndThenCandidates) {
  EXPECT_THAT(StateForm(Tables(), TableOptimizer::kSparseAdam),
              ElementsAre(36, 24, 64, 16, 8, 8, 8, 8));
  EXPECT_THAT(StateForm(Tables(), TableOptimizer::kAdagrad),
              ElementsAre(24, 16, 44, 16, 8, 8, 8, 8));
  EXPECT_THAT(StateForm(Tables(), TableOptimizer::kRowwiseAdagrad),
              ElementsAre(16, 12, 28, 16, 8, 8, 8, 8));
  EXPECT_THAT(StateForm(Tables(), TableOptimizer::kSgd), ElementsAre(12, 8, 24, 16, 8, 8, 8, 8));
}

// Whether `ids`, alone in one section of a block in StateForm, pass as a bucket.
bool IsBucket(int section, const std::vector<int64_t>& ids, int bucket = 0, int buckets = 1) {
  const RowForm form = StateForm(Tables(), TableOptimizer::kSgd);
  std::vector<int64_t> counts(form.size());
  counts[section] = std::ssize(ids);
  const RowBlockWriter writer(form, counts);
  std::ranges::copy(ids, writer.sections()[section].ids.begin());
  return ParseBucket(writer.Finish(), form, Tables(), bucket, buckets).has_value();
}

TEST(RowFormsTest, ABucketsIdsRise) {
  for (const int section : {1, 5}) {
    EXPECT_TRUE(IsBucket(section, {}));
    EXPECT_TRUE(IsBucket(section, {INT64_MIN, -1, 0, INT64_MAX}));
    EXPECT_FALSE(IsBucket(section, {1, 3, 3}));
    EXPECT_FALSE(IsBucket(section, {1, -1}));
  }
}

TEST(RowFormsTest, ABucketsIdsBelongToTheirTable) {
  for (const int section : {0, 4}) {
    EXPECT_TRUE(IsBucket(section, {0, 9}));
    EXPECT_FALSE(IsBucket(section, {0, 10}));
    EXPECT_FALSE(IsBucket(section, {-1, 9}));
  }
}

TEST(RowFormsTest, ABucketHasNoIdOfAnother) {
  EXPECT_TRUE(IsBucket(1, {1, INT64_MAX}, 2, 7));
  EXPECT_FALSE(IsBucket(1, {1, 2}, 2, 7));
  EXPECT_FALSE(IsBucket(1, {1}, 3, 7));
}

TEST(RowFormsTest, ABucketInAnotherFormIsRefused) {
  const RowBlockWriter writer(WeightsForm(Tables()), {0, 0, 0, 0});
  EXPECT_TRUE(ParseBucket(writer.Finish(), WeightsForm(Tables()), Tables(), 0, 1));
  EXPECT_FALSE(
      ParseBucket(writer.Finish(), StateForm(Tables(), TableOptimizer::kSgd), Tables(), 0, 1));
}

}  // namespace
}  // namespace shoal
