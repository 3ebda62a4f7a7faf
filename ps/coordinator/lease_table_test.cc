#include "ps/coordinator/lease_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <tuple>

namespace shoal::ps {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class LeaseTableTest : public testing::Test {
 protected:
  void Open(int64_t samples) { table_.Open({1, LeaseKind::kTrain, ++step_, 0, samples, samples}); }

  // Reports the worker's lease as if it had been computed at `speed`.
  void Finish(PeerId worker, double speed) {
    const Lease lease = *table_.LeaseOf(worker);
    table_.Finish(worker,
                  {lease,
                   false,
                   {1, lease.size()},
                   static_cast<double>(lease.size()) / speed,
                   {.means = {{"size", {1, lease.size()}}}}},
                  now_);
  }

  // One step that measures workers 2, 3, ... at `speeds`.
  void Measure(const std::vector<double>& speeds) {
    for (size_t i = 0; i < speeds.size(); ++i) table_.AddWorker(2 + i);
    Open(120);
    ASSERT_EQ(table_.Assign(now_).size(), speeds.size());
    for (size_t i = 0; i < speeds.size(); ++i) Finish(2 + i, speeds[i]);
    ASSERT_EQ(table_.Finished()->workers, speeds.size());
    table_.CloseOldest();
  }

  LeaseTable table_{{}};
  int64_t step_ = 0;
  absl::Duration now_;
};

TEST_F(LeaseTableTest, ATensorIsUnusedOnlyIfNoLeaseOfTheStepUsedIt) {
  Measure({10, 10});
  Open(120);
  ASSERT_EQ(table_.Assign(now_).size(), 2);
  table_.Finish(2, {.lease = *table_.LeaseOf(2), .unused_tensors = {0, 2, 5}}, now_);
  table_.Finish(3, {.lease = *table_.LeaseOf(3), .unused_tensors = {1, 2, 5, 6}}, now_);
  EXPECT_THAT(table_.Finished()->unused_tensors, ElementsAre(2, 5));
}

TEST_F(LeaseTableTest, LeasesFollowMeasuredSpeedInWholeGrains) {
  table_ = LeaseTable({.grain = 10});
  Measure({10, 30});
  Open(115);
  table_.Assign(now_);
  EXPECT_EQ(table_.LeaseOf(2)->size(), 30);
  EXPECT_EQ(table_.LeaseOf(3)->size(), 85);
}

TEST_F(LeaseTableTest, OnSlowLinksTheFirstWorkerToFinishDoesNotLookSlow) {
  for (const PeerId worker : {2, 3}) table_.AddWorker(worker);
  Open(120);
  table_.Assign(now_);
  now_ += absl::Seconds(5);
  for (const PeerId worker : {2, 3}) Finish(worker, 60);
  table_.CloseOldest();
  Open(120);
  table_.Assign(now_);
  EXPECT_EQ(table_.LeaseOf(2)->size(), 60);
}

TEST_F(LeaseTableTest, LeasesAreCutByTheTokensThatWorkersAnnounced) {
  Measure({10, 10});
  Open(120);
  table_.Assign(now_);
  for (const PeerId worker : {2, 3}) {
    const Lease lease = *table_.LeaseOf(worker);
    // The first 20 samples of the next step weigh as much as the other 100.
    LeaseResult result{lease, false, {1, lease.size()}, static_cast<double>(lease.size()) / 10};
    for (int64_t i = lease.begin; i < lease.end; ++i) {
      result.coming_lengths.push_back(i < 20 ? 50 : 10);
    }
    table_.Finish(worker, result, now_);
  }
  table_.CloseOldest();
  Open(120);
  table_.Assign(now_);
  EXPECT_THAT(std::vector({table_.LeaseOf(2)->end, table_.LeaseOf(3)->end}),
              testing::UnorderedElementsAre(20, 120));
}

TEST_F(LeaseTableTest, FewMicroBatchesAreSplitBySpeedAndNotByNoise) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> noise(0.9, 1.1);
  for (const auto& [micro_batches, second_speed, second_share] :
       {std::tuple(6, 5.0, 2), {12, 5.0, 4}, {6, 10.0, 3}, {12, 10.0, 6}}) {
    table_ = LeaseTable({.grain = 4});
    Measure({10, second_speed});
    for (int step = 0; step < 300; ++step) {
      Open(int64_t{4} * micro_batches);
      table_.Assign(now_);
      ASSERT_EQ(table_.LeaseOf(3)->size(), 4 * second_share) << micro_batches << " " << step;
      Finish(2, 10 * noise(random));
      Finish(3, second_speed * noise(random));
      table_.CloseOldest();
    }
  }
}

TEST_F(LeaseTableTest, ASlowWorkersShareIsNotRoundedUpIfTheStepWouldWaitForIt) {
  Measure({3.5, 10});
  Open(6);
  table_.Assign(now_);
  EXPECT_EQ(table_.LeaseOf(2)->size(), 1);
  EXPECT_EQ(table_.LeaseOf(3)->size(), 5);
}

TEST_F(LeaseTableTest, FixedMicroBatchesAreCutByTheirTokensToo) {
  table_ = LeaseTable({.grain = 4});
  Measure({10, 10});
  Open(24);
  table_.Assign(now_);
  for (const PeerId worker : {2, 3}) {
    const Lease lease = *table_.LeaseOf(worker);
    LeaseResult result{lease, false, {1, lease.size()}, static_cast<double>(lease.size()) / 10};
    for (int64_t i = lease.begin; i < lease.end; ++i) {
      result.coming_lengths.push_back(i < 8 ? 20 : 10);
    }
    table_.Finish(worker, result, now_);
  }
  table_.CloseOldest();
  Open(24);
  table_.Assign(now_);
  EXPECT_THAT(std::vector({table_.LeaseOf(2)->end, table_.LeaseOf(3)->end}),
              testing::UnorderedElementsAre(8, 24));
}

TEST_F(LeaseTableTest, ADeadWorkersLeaseGoesToTheNextIdleWorkerWithoutAWait) {
  Measure({10, 10});
  Open(120);
  table_.Assign(now_);
  const std::optional<Lease> orphan = table_.LeaseOf(3);
  Finish(2, 10);
  EXPECT_THAT(table_.Assign(now_), IsEmpty());
  table_.RemoveWorker(3, /*failed=*/true);
  EXPECT_THAT(table_.Assign(now_), ElementsAre(2));
  EXPECT_EQ(table_.LeaseOf(2), orphan);
}

TEST_F(LeaseTableTest, AnExpectedWorkerFindsPartOfALongStepLeftAndNoPartWaitsForAFrozenOne) {
  Measure({10});
  table_.ExpectWorker(now_, absl::Seconds(10));
  Open(120);
  table_.Assign(now_);
  EXPECT_EQ(table_.LeaseOf(2)->size(), 10);
  EXPECT_THAT(table_.TurnBegins(), ElementsAre(0));
  table_.AddWorker(3, /*warm=*/true);
  table_.Assign(now_);
  EXPECT_EQ(table_.LeaseOf(3)->size(), 60);
  for (int lease = 0; lease < 3 && !table_.Finished(); ++lease) {
    now_ += absl::Seconds(static_cast<double>(table_.LeaseOf(3).value().size()) / 10);
    Finish(3, 10);
    table_.Assign(now_);
  }
  EXPECT_EQ(table_.Finished().value().tally.count, 120);
}

TEST_F(LeaseTableTest, TheLastRowsOfAnEvaluationAreSharedToo) {
  for (const PeerId worker : {2, 3}) table_.AddWorker(worker);
  table_.Open({1, LeaseKind::kEvaluate, 0, 0, 300, 300}, /*largest_lease=*/100);
  table_.Assign(now_);
  Finish(2, 1);
  table_.Assign(now_);
  EXPECT_EQ(table_.LeaseOf(2)->size(), 50);
}

TEST_F(LeaseTableTest, AnEvaluationHasBoundedLeasesWhoseScoresComeInOrder) {
  table_ = LeaseTable({.grain = 4});
  table_.AddWorker(2);
  table_.AddWorker(3);
  table_.Open({1, LeaseKind::kEvaluate, 0, 0, 100, 100}, /*largest_lease=*/10);
  table_.Assign(now_);
  ASSERT_EQ(table_.LeaseOf(2)->begin, 0);
  EXPECT_EQ(table_.LeaseOf(2)->size(), 8);
  Finish(3, 1);
  EXPECT_FALSE(table_.TakeNextScores());

  table_.Assign(now_ + absl::Hours(1));
  EXPECT_EQ(table_.LeaseOf(3)->begin, 16) << "new rows come before a second copy of a long lease";
  Finish(2, 1);
  EXPECT_EQ(table_.TakeNextScores()->lease.begin, 0);
  EXPECT_EQ(table_.TakeNextScores()->lease.begin, 8);
  EXPECT_FALSE(table_.TakeNextScores());
}

TEST_F(LeaseTableTest, NobodyWaitsForAVerySlowWorkerOrANewOne) {
  Measure({100, 100, 10});
  table_.AddWorker(5);
  Open(100);
  table_.Assign(now_);
  EXPECT_EQ(table_.LeaseOf(2)->size() + table_.LeaseOf(3)->size(), 100);
  for (const PeerId probed : {4, 5}) {
    EXPECT_EQ(table_.LeaseOf(probed), table_.LeaseOf(2));
    EXPECT_FALSE(table_.Awaits(probed));
  }
  Finish(2, 100);
  Finish(3, 100);
  EXPECT_EQ(table_.Finished()->tally.count, 100);
  table_.CloseOldest();

  Finish(5, 200);
  Open(100);
  table_.Assign(now_);
  EXPECT_EQ(table_.LeaseOf(5)->size(), 50);
}

TEST_F(LeaseTableTest, AnIdleWorkerRunsAnOverdueLeaseAgain) {
  Measure({100, 100});
  Open(100);
  table_.Assign(now_);
  now_ += absl::Seconds(0.5);
  Finish(2, 100);
  EXPECT_THAT(table_.Assign(now_ + absl::Seconds(0.4)), IsEmpty());
  EXPECT_THAT(table_.Assign(now_ += absl::Seconds(0.6)), ElementsAre(2));
  EXPECT_EQ(table_.LeaseOf(2), table_.LeaseOf(3));
  Finish(2, 100);
  Finish(3, 100);
  EXPECT_EQ(table_.Finished()->tally.count, 100);
}

TEST_F(LeaseTableTest, AsyncWorkersShareEachStepAndRunAhead) {
  table_ = LeaseTable({.open_steps = 3});
  Measure({100, 100});
  for (int i = 0; i < 3; ++i) Open(100);
  table_.Assign(now_);
  for (const int64_t step : {2, 3}) {
    EXPECT_EQ(table_.LeaseOf(2)->step, step);
    EXPECT_EQ(table_.LeaseOf(2)->size(), 50);
    Finish(2, 100);
    table_.Assign(now_);
  }
  EXPECT_EQ(table_.LeaseOf(3)->step, 2);
}

TEST_F(LeaseTableTest, EvenTheFirstLeaseIsRunAgainInTheEnd) {
  for (const PeerId worker : {2, 3}) table_.AddWorker(worker);
  table_.Open({1, LeaseKind::kInitialize, 0, 0, 1, 1});
  EXPECT_EQ(table_.Assign(now_).size(), 1);
  EXPECT_THAT(table_.Assign(now_ + absl::Seconds(5)), IsEmpty());
  EXPECT_EQ(table_.Assign(now_ + absl::Minutes(1)).size(), 1);
}

TEST_F(LeaseTableTest, ManyAsyncWorkersGetWorkInBatches) {
  constexpr int kWorkers = 320;
  table_ = LeaseTable({.open_steps = 2});
  for (int i = 0; i < kWorkers; ++i) table_.AddWorker(2 + i);
  for (int i = 0; i < 2; ++i) Open(10 * kWorkers);
  ASSERT_EQ(table_.Assign(now_).size(), kWorkers);
  for (int i = 0; i < kWorkers; ++i) Finish(2 + i, 100);
  for (int i = 0; i < 3; ++i) Open(10 * kWorkers);
  ASSERT_EQ(table_.Assign(now_).size(), kWorkers);
  int batches = 0;
  size_t given = 0;
  for (int i = 0; i < 50; ++i) {
    Finish(2 + i, 100);
    const size_t batch = table_.Assign(now_).size();
    batches += batch > 0 ? 1 : 0;
    given += batch;
  }
  EXPECT_LE(batches, 7);
  EXPECT_EQ(given + table_.Assign(now_ + absl::Milliseconds(5)).size(), 50);
}

TEST_F(LeaseTableTest, CountsTheWorkersThatDieOnALease) {
  Open(10);
  for (PeerId worker = 2; worker < 5; ++worker) {
    table_.AddWorker(worker);
    table_.Assign(now_);
    EXPECT_EQ(table_.RemoveWorker(worker, /*failed=*/true)->failures, worker - 1);
  }
}

TEST_F(LeaseTableTest, EachSampleCountsOnceWhileWorkersComeAndGo) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    if (trial % 20 == 0) table_ = LeaseTable({1 + trial % 3, 1 + trial / 20 % 4});
    const int64_t samples = 1 + static_cast<int64_t>(random() % 40);
    if (trial % 7 == 0) table_.ExpectWorker(now_, absl::Seconds(1));
    Open(samples);
    std::set<std::pair<int64_t, int64_t>> ranges;
    while (!table_.Finished()) {
      table_.Assign(now_ += absl::Milliseconds(random() % 300));
      const PeerId worker = 2 + random() % 6;
      const std::optional<Lease> lease = table_.LeaseOf(worker);
      if (random() % 4 == 0) {
        table_.RemoveWorker(worker);
      } else if (lease) {
        if (lease->step == step_) ranges.emplace(lease->begin, lease->end);
        Finish(worker, std::pow(worker, 3));
      } else {
        table_.AddWorker(worker);
      }
    }
    std::vector<int> counted(samples);
    for (const auto& [begin, end] : ranges) {
      for (int64_t i = begin; i < end; ++i) ++counted[i];
    }
    ASSERT_THAT(counted, Each(1));
    ASSERT_EQ(table_.Finished()->tally.count, samples);
    ASSERT_EQ(table_.Finished()->logged.at("size").count, samples);
    table_.CloseOldest();
  }
}

}  // namespace
}  // namespace shoal::ps
