#include "ps/table/table_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "common/protocol/limits.h"
#include "common/tables/row_forms.h"
#include "ps/table/test_support.h"

namespace shoal::ps {
namespace {

constexpr TableOptimizer kSgd = TableOptimizer::kSgd;

// Returns the first id from `from` on that lies in `bucket` of two.
int64_t IdIn(int bucket, int64_t from = 0) {
  while (BucketOf(from, 2) != bucket) ++from;
  return from;
}

// Commits a step in which the ids of the store's one table have a gradient of 1.
void Train(TableStore& store, const TableSpec& table, int64_t step, int64_t begin, int64_t end) {
  SectionEntries rows;
  for (int64_t id = begin; id < end; ++id) rows.emplace_back(id, RecordOf<float>({1, 1}));
  store.Add(step, *store.Check(BlockOf(GradientsForm({table}, false), {rows})), true);
  store.Commit({{RowSgdCoefficients{1}, 1}});
}

TEST(TableStore, RefusesIdsThatAreNotItsOwnAndGradientsOfFrozenTables) {
  const std::vector<TableSpec> tables = {{.name = "ranged", .rows = 100, .width = 1},
                                         {.name = "frozen", .width = 1, .frozen = true}};
  TableStore store({tables, kSgd}, {.buckets = 2, .first_bucket = 1, .shards = 2});
  const auto block = [](const RowForm& form, int table, int64_t id) {
    std::vector<SectionEntries> sections(2);
    sections[table] = {{id, RecordOf<float>({1})}};
    return BlockOf(form, sections);
  };
  for (const int64_t id : {IdIn(0), IdIn(1, 100), IdIn(1, -100), IdIn(1)}) {
    const bool own = id == IdIn(1);
    EXPECT_EQ(store.Check(block(GradientsForm(tables, false), 0, id)).has_value(), own);
    EXPECT_EQ(store.ReadRows(block(IdsForm(tables), 0, id)).has_value(), own);
    EXPECT_EQ(store.FillWithInitialRows(0, block(WeightsForm(tables), 0, id)), own);
  }
  EXPECT_FALSE(store.Check(block(GradientsForm(tables, false), 1, IdIn(1))));
  EXPECT_TRUE(store.ReadRows(block(IdsForm(tables), 1, IdIn(1))));
  EXPECT_FALSE(store.Check(block(IdsForm(tables), 0, IdIn(1))));
  EXPECT_FALSE(store.ReadRows(block(WeightsForm(tables), 0, IdIn(1))));
  EXPECT_FALSE(store.ReadRows({}));
}

TEST(TableStore, RefusesAPullWhoseAnswerWouldBeTooLarge) {
  const TableSpec table = {.name = "wide", .width = kMaxTableWidth};
  const TableStore store({{table}}, {});
  const SectionEntries ids(kMaxRowsBytes / kMaxTableWidth / sizeof(float) + 1);
  EXPECT_FALSE(store.ReadRows(BlockOf(IdsForm({table}), {ids})));
}

TEST(TableStore, RefusesStateThatNoJobCouldHaveLeft) {
  const TableSpec table = {.name = "t", .width = 1, .min_count = 3, .expire_after_steps = 5};
  TableStore store({{table}, kSgd}, {.version = 7});
  const auto fill = [&](int32_t row_step, int32_t count, int32_t candidate_step) {
    return store.FillWithState(
        0, BlockOf(StateForm({table}, kSgd), {{{1, RecordOf<int32_t>({0, row_step})}},
                                              {{2, RecordOf<int32_t>({count, candidate_step})}}}));
  };
  EXPECT_FALSE(fill(8, 1, 7));
  EXPECT_FALSE(fill(2, 1, 7));
  EXPECT_FALSE(fill(7, 1, INT32_MIN));
  EXPECT_FALSE(fill(7, 0, 7));
  EXPECT_FALSE(fill(7, INT32_MAX, 7));
  EXPECT_EQ(store.Usage()[0], TableUsage());
  EXPECT_TRUE(fill(3, 2, 7));
  EXPECT_EQ(store.Usage()[0].rows, 1);
  EXPECT_EQ(store.Usage()[0].candidates, 1);
}

TEST(TableStore, CountsSaturateAndAPaddingIdGetsNoGradient) {
  const TableSpec table = {.name = "t", .width = 1, .padding_id = 9, .min_count = 2};
  TableStore store({{table}}, {});
  const RowForm form = GradientsForm({table}, false);
  SectionEntries rows(300, {1, RecordOf<float>({1, 3e38F})});
  rows.emplace_back(2, RecordOf<float>({1, NAN}));
  rows.emplace_back(2, RecordOf<float>({1, -5}));
  rows.emplace_back(9, RecordOf<float>({1, 1}));
  store.Add(1, *store.Check(BlockOf(form, {rows})), true);
  const SectionEntries sum = {{1, RecordOf<float>({300, kMaxMinCount})},
                              {2, RecordOf<float>({2, 2})}};
  EXPECT_EQ(store.ReadSum(1).bytes(), BlockOf(form, {sum}).bytes());
}

TEST(TableStore, FixedPointSumsAreExactInAnyOrder) {
  const TableSpec table = {.name = "t", .width = 1};
  // In fp32, the small one would be lost or not, depending on when it came.
  std::vector<int64_t> addends = {-(int64_t{1} << 60), int64_t{3} << 20, int64_t{1} << 60};
  do {
    TableStore store({{table}}, {.fixed_point = true});
    for (const int64_t addend : addends) {
      const Payload push =
          BlockOf(GradientsForm({table}, true), {{{5, RecordOf<int64_t>({addend})}}});
      store.Add(1, *store.Check(push), addend == addends.back());
    }
    EXPECT_EQ(
        store.ReadSum(1).bytes(),
        BlockOf(GradientsForm({table}, false), {{{5, RecordOf<float>({3 * 0x1p-20F})}}}).bytes());
  } while (std::ranges::next_permutation(addends).found);
}

TEST(TableStore, AHoldKeepsOnlyChangedRowsOfBucketsThatAreNotReleased) {
  const TableSpec table = {.name = "t", .width = 1};
  TableStore store({{table}, kSgd}, {.buckets = 2});
  Train(store, table, 1, 0, 2000);
  store.BeginHold();
  store.ReleaseHeld(1);
  Train(store, table, 2, IdIn(0), IdIn(0) + 1);
  EXPECT_EQ(store.Memory().held_bytes, 0);
  Train(store, table, 3, 0, 20);
  const int64_t held_bytes = store.Memory().held_bytes;
  EXPECT_THAT(held_bytes, testing::AllOf(testing::Gt(0), testing::Lt(1000)));
  Train(store, table, 4, 0, 20);
  EXPECT_EQ(store.Memory().held_bytes, held_bytes);
  store.ReleaseHeld(2);
  EXPECT_EQ(store.Memory().held_bytes, 0);
}

TEST(TableStore, ExpiredRowsAreFreedAsFastAsNewOnesComeAndNeverAllInOneStep) {
  const TableSpec table = {.name = "t", .width = 1, .expire_after_steps = 20};
  TableStore store({{table}, kSgd}, {.buckets = 16});
  const auto stored_bytes = [&] { return store.Memory().stored_bytes; };
  int64_t step = 0;
  const auto add_rows = [&](int64_t steps, int64_t rows) {
    for (; steps > 0; --steps, ++step) Train(store, table, step + 1, step * 300, step * 300 + rows);
  };
  add_rows(20, 300);
  const int64_t full_bytes = stored_bytes();
  add_rows(60, 300);
  EXPECT_EQ(store.Usage()[0].rows, 6000);
  EXPECT_LT(stored_bytes(), 2 * full_bytes);

  add_rows(40, 0);
  EXPECT_LT(stored_bytes(), full_bytes / 50);
  add_rows(1, 6000);
  add_rows(20, 0);
  EXPECT_EQ(store.Usage()[0].rows, 0);
  EXPECT_GT(stored_bytes(), full_bytes / 2);
  add_rows(10, 0);
  EXPECT_LT(stored_bytes(), full_bytes / 50);
}

}  // namespace
}  // namespace shoal::ps
