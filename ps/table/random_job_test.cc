// Random jobs on TableStore, which must give the bytes that PlainTables gives.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>

#include "common/optimizer/row_kernels.h"
#include "common/tables/row_forms.h"
#include "common/tensors/fixed_point.h"
#include "ps/table/bucket_changes.h"
#include "ps/table/table_store.h"
#include "ps/table/test_support.h"

namespace shoal::ps {
namespace {

struct JobShape {
  TableStoreSpec spec;
  int buckets;
  int ids;            // Each table draws its ids from this many.
  int rows_per_push;  // The most that a lease has for one table.
};

// All the shards of a job, and what they should hold.
class RandomJob {
 public:
  RandomJob(JobShape shape, int seed)
      : random_(seed),
        shape_(std::move(shape)),
        fixed_point_(seed % 2 == 0),
        plain_(shape_.spec, shape_.buckets) {
    for (size_t table = 0; table < tables().size(); ++table) {
      for (int i = Below(10); i > 0; --i) {
        plain_.SetInitialRow(table, DrawId(table), DrawValues(table));
      }
    }
    Reshard();
  }

  int Below(int end) { return static_cast<int>(random_() % end); }

  // Puts the job on a new number of shards, which are filled as from a checkpoint.
  void Reshard() {
    held_.reset();
    base_.reset();
    shards_.clear();
    const int shards = 1 + Below(3);
    for (int shard = 0; shard < shards; ++shard) {
      shards_.emplace_back(shape_.spec, TableStore::Placement{shape_.buckets, shard, shards,
                                                              fixed_point_, plain_.version()});
    }
    for (int bucket = 0; bucket < shape_.buckets; ++bucket) {
      TableStore& store = shards_[bucket % shards];
      ASSERT_TRUE(plain_.version() == 0
                      ? store.FillWithInitialRows(bucket / shards, plain_.Weights(bucket))
                      : store.FillWithState(bucket / shards, plain_.State(bucket)));
    }
  }

  void Step() {
    PlainTables::StepSum sum(tables().size());
    for (int leases = 1 + Below(3); leases > 0; --leases) PushLease(sum, leases == 1);
    ExactSum expected_norms;
    for (size_t table = 0; table < sum.size(); ++table) {
      for (const auto& [id, gradient] : sum[table]) {
        expected_norms += SquaredRowNorms(gradient.values, tables()[table].width);
      }
    }
    const RowPlan plan = DrawPlan();
    ExactSum norms;
    for (TableStore& store : shards_) {
      norms += store.SquaredNorms(plain_.version() + 1);
      store.Commit(plan);
    }
    EXPECT_EQ(norms, expected_norms);
    plain_.Commit(sum, plan);
  }

  void Hold() {
    held_ = plain_;
    first_held_ = 0;
    for (TableStore& store : shards_) store.BeginHold();
  }

  // Does what the hold of a full checkpoint does besides.
  void BecomeBase() {
    base_ = plain_;
    for (TableStore& store : shards_) store.BeginNotingChanges();
  }

  // Checks that the base and the changes since give `expected`.
  void CompareChanges(int bucket, const PlainTables& expected) {
    if (!base_ || base_->version() > expected.version()) return;
    const auto shards = static_cast<int>(shards_.size());
    const Payload changes =
        shards_[bucket % shards].ReadState(bucket / shards, expected.version(), base_->version());
    const RowForm form = StateForm(tables(), shape_.spec.optimizer);
    const Payload merged =
        WithChanges(RowBlock::Parse(base_->State(bucket), form).value(),
                    RowBlock::Parse(changes, form).value(), tables(), expected.version());
    ASSERT_TRUE(merged.bytes() == expected.State(bucket).bytes());
    spared_bytes_ += std::ssize(merged.bytes()) - std::ssize(changes.bytes());
  }
  int64_t spared_bytes() const { return spared_bytes_; }

  // Compares and releases the next held buckets, as a checkpoint does.
  void SaveHeld(int buckets) {
    for (; held_ && first_held_ < shape_.buckets && buckets-- > 0; ++first_held_) {
      TableStore& store = shards_[first_held_ % shards_.size()];
      const int index = first_held_ / static_cast<int>(shards_.size());
      ASSERT_TRUE(store.ReadState(index, held_->version()).bytes() ==
                  held_->State(first_held_).bytes());
      CompareChanges(first_held_, *held_);
      store.ReleaseHeld(index + 1);
    }
  }

  void Compare() {
    const auto shards = static_cast<int>(shards_.size());
    for (int bucket = 0; bucket < shape_.buckets; ++bucket) {
      const TableStore& store = shards_[bucket % shards];
      ASSERT_TRUE(store.ReadState(bucket / shards, plain_.version()).bytes() ==
                  plain_.State(bucket).bytes());
      ASSERT_TRUE(store.ReadWeights(bucket / shards).bytes() == plain_.Weights(bucket).bytes());
      CompareChanges(bucket, plain_);
    }
    for (size_t table = 0; table < tables().size(); ++table) {
      TableUsage usage;
      for (const TableStore& store : shards_) {
        usage.rows += store.Usage()[table].rows;
        usage.candidates += store.Usage()[table].candidates;
      }
      ASSERT_EQ(usage, plain_.Usage(table)) << "table " << table;
    }
    ComparePull();
  }

 private:
  const std::vector<TableSpec>& tables() const { return shape_.spec.tables; }
  size_t ShardOf(int64_t id) const { return BucketOf(id, shape_.buckets) % shards_.size(); }

  int64_t DrawId(size_t table) {
    const auto id = static_cast<uint64_t>(Below(1 + Below(shape_.ids)));
    return static_cast<int64_t>(tables()[table].rows ? id : id * 0x9e3779b97f4a7c15);
  }

  // These are sixteenths, so that floats add up to the same in any order.
  std::vector<float> DrawValues(size_t table) {
    std::vector<float> values(tables()[table].width);
    int number = Below(61);
    for (float& value : values) value = (static_cast<float>(number++ % 61) - 30) / 16;
    return values;
  }

  RowPlan DrawPlan() {
    const std::array<RowRule, 4> rules = {
        SparseAdamCoefficients{0.1F, 0.01F, 0.1F, 1e-8F}, AdagradCoefficients{0.1F, 1e-8F},
        RowwiseAdagradCoefficients{0.1F, 1e-8F}, RowSgdCoefficients{0.1F}};
    RowPlan plan(tables().size(), {rules[static_cast<int>(shape_.spec.optimizer)], 0.5F});
    if (Below(8) == 0) plan[Below(std::ssize(plan))].rule = NoUpdate();
    return plan;
  }

  std::string GradientRecord(std::vector<float> values, int64_t count) const {
    if (!fixed_point_) {
      values.push_back(static_cast<float>(count));
      return RecordOf(values);
    }
    std::vector<int64_t> integers(values.size() + 1, count);
    for (size_t i = 0; i < values.size(); ++i) {
      integers[i] = static_cast<int64_t>(values[i] * kFixedPointUnitsPerOne);
    }
    return RecordOf(integers);
  }

  // An id may come twice in a push, which no worker would do.
  void PushLease(PlainTables::StepSum& sum, bool last) {
    std::vector pushes(shards_.size(), std::vector<SectionEntries>(tables().size()));
    for (size_t table = 0; table < tables().size(); ++table) {
      for (int rows = tables()[table].frozen ? 0 : Below(shape_.rows_per_push); rows > 0; --rows) {
        const int64_t id = DrawId(table);
        const std::vector<float> values = DrawValues(table);
        const int64_t count = 1 + Below(2);
        pushes[ShardOf(id)][table].emplace_back(id, GradientRecord(values, count));
        PlainTables::Gradient& total = sum[table][id];
        total.values.resize(values.size());
        for (size_t i = 0; i < values.size(); ++i) total.values[i] += values[i];
        total.count += count;
      }
    }
    for (size_t shard = 0; shard < shards_.size(); ++shard) {
      const std::optional<CheckedRows> rows =
          shards_[shard].Check(BlockOf(GradientsForm(tables(), fixed_point_), pushes[shard]));
      ASSERT_TRUE(rows);
      shards_[shard].Add(plain_.version() + 1, *rows, last);
    }
  }

  void ComparePull() {
    std::vector requests(shards_.size(), std::vector<SectionEntries>(tables().size()));
    std::vector<std::string> expected(shards_.size());
    for (size_t table = 0; table < tables().size(); ++table) {
      for (int rows = shape_.rows_per_push; rows > 0; --rows) {
        const int64_t id = DrawId(table);
        requests[ShardOf(id)][table].emplace_back(id, "");
        expected[ShardOf(id)] += RecordOf(plain_.Read(table, id));
      }
    }
    for (size_t shard = 0; shard < shards_.size(); ++shard) {
      const Payload request = BlockOf(IdsForm(tables()), requests[shard]);
      ASSERT_TRUE(shards_[shard].ReadRows(request).value().bytes() == expected[shard]);
    }
  }

  std::mt19937 random_;
  JobShape shape_;
  bool fixed_point_;
  PlainTables plain_;
  std::deque<TableStore> shards_;
  std::optional<PlainTables> held_;
  int first_held_ = 0;
  std::optional<PlainTables> base_;
  int64_t spared_bytes_ = 0;
};

TEST(TableStore, FollowsThePlainRulesThroughHoldsAndResharding) {
  int64_t spared_bytes = 0;
  for (int seed = 0; seed < 24; ++seed) {
    const int64_t lifetime = 1 + seed % 5;
    const std::vector<TableSpec> tables = {
        {.name = "ranged", .rows = 50, .width = 3, .init_std = 1},
        {.name = "counting", .width = 3, .init_std = 1, .min_count = 3},
        {.name = "expiring", .width = 1, .init_std = 1, .expire_after_steps = lifetime},
        {.name = "both", .width = 5, .init_std = 1, .min_count = 4, .expire_after_steps = lifetime},
        {.name = "frozen", .width = 2, .init_std = 1, .expire_after_steps = 2, .frozen = true}};
    const auto optimizer = static_cast<TableOptimizer>(seed / 2 % 4);
    RandomJob job({{tables, optimizer, seed, 1 + seed % 3}, 1 + seed % 7, 50, 16}, seed);
    for (int step = 1; step <= 25; ++step) {
      SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
      if (job.Below(6) == 0) job.Hold();
      if (job.Below(6) == 0) job.BecomeBase();
      job.Step();
      job.SaveHeld(job.Below(2));
      if (job.Below(15) == 0) job.Reshard();
      job.Compare();
      if (HasFailure()) return;
    }
    spared_bytes += job.spared_bytes();
  }
  EXPECT_GT(spared_bytes, 0);
}

TEST(TableStore, StepsThatAreLargeEnoughForSeveralThreadsFollowThemToo) {
  const std::vector<TableSpec> tables = {
      {.name = "wide", .width = 1000, .init_std = 1, .min_count = 2, .expire_after_steps = 2},
      {.name = "narrow", .width = 2, .init_std = 1, .expire_after_steps = 2}};
  RandomJob job({{tables, TableOptimizer::kRowwiseAdagrad, 1, /*threads=*/3}, 6, 20'000, 5000}, 1);
  for (int step = 1; step <= 3; ++step) {
    job.Step();
    if (step == 1) job.Hold();
    if (step == 1) job.BecomeBase();
  }
  job.SaveHeld(6);
  job.Compare();
}

}  // namespace
}  // namespace shoal::ps
