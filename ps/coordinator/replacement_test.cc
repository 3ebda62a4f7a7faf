// What it costs a job with long steps to lose a script's worker and to take in its replacement.
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "ps/coordinator/test_support.h"

namespace shoal::ps {
namespace {

// Times are in the job's ticks, of which four make a second. Two workers need 4.75 s for a step.
constexpr int64_t kMicroBatches = 12;
constexpr int kMicroBatchTicks = 3;
constexpr int kPushTicks = 1;
constexpr int kStartTicks = 40;
constexpr int kTicksBetweenKills = 120;

class ReplacementTest : public testing::Test {
 protected:
  // What a worker has done with its time.
  struct Record {
    std::optional<Lease> lease;
    int ticks_left = 0;
    int ticks_before_share = 0;
    int checks = 0;
    int leases = 0;
    int idle_ticks = 0;  // The ticks spent idle since the worker's first share.
  };

  ReplacementTest() {
    job_.workers[ScriptedJob::kFirstWorker].compute = ComputeOf(ScriptedJob::kFirstWorker);
    StartWorker();
    EXPECT_TRUE(job_.RunUntil([this] { return job_.disk.commits.size() == 5; }));
  }

  static Config JobConfig() {
    Config config;
    config.train.global_batch_size = kMicroBatches;
    config.train.drop_last = true;
    config.train.max_steps = 10'000;
    return config;
  }

  static ParameterList Model() {
    ParameterList parameters;
    parameters.Add("weight", {4}, /*decays=*/true);
    return parameters;
  }

  std::function<std::optional<LeaseResult>(const Lease&)> ComputeOf(PeerId id) {
    return [&record = records_[id]](const Lease& lease) -> std::optional<LeaseResult> {
      const bool trains = lease.kind == LeaseKind::kTrain;
      const int compute_ticks = kMicroBatchTicks * static_cast<int>(lease.size());
      if (std::exchange(record.lease, lease) != lease) {
        record.ticks_left = compute_ticks + (trains ? kPushTicks : 0);
        ++(trains ? record.leases : record.checks);
      }
      if (--record.ticks_left > 0) return std::nullopt;
      const Tally first_batch{static_cast<double>(1 + lease.begin), 1};
      return LeaseResult{
          .lease = lease,
          .tally = trains ? Tally{1, lease.size()} : first_batch,
          .compute_seconds = absl::ToDoubleSeconds(compute_ticks * kHeartbeatInterval),
          .first_batch = first_batch};
    };
  }

  PeerId StartWorker() {
    job_.AddWorker(++newest_);
    job_.workers[newest_].compute = ComputeOf(newest_);
    return newest_;
  }

  void Pass(int ticks) {
    for (; ticks > 0; --ticks) {
      job_.Tick();
      for (const auto& [id, worker] : job_.workers) {
        Record& record = records_[id];
        ++living_ticks_;
        if (record.leases == 0) {
          ++record.ticks_before_share;
        } else if (!worker.lease) {
          ++record.idle_ticks;
        }
      }
    }
  }

  int64_t steps() const { return std::ssize(job_.disk.commits); }

  std::map<PeerId, Record> records_;
  ScriptedJob job_{JobConfig(), Model()};
  PeerId newest_ = ScriptedJob::kFirstWorker;
  int living_ticks_ = 0;
};

TEST_F(ReplacementTest, WhileAllIsWellEachWorkerGetsOneLeaseAStep) {
  const int leases = records_[newest_].leases;
  const int64_t before = steps();
  Pass(10 * (kMicroBatchTicks * kMicroBatches / 2 + kPushTicks));
  EXPECT_EQ(steps() - before, 10);
  EXPECT_EQ(records_[newest_].leases - leases, 10);
}

TEST_F(ReplacementTest, WithoutAReplacementTheSurvivorReturnsToOneLeaseAStep) {
  job_.Kill(newest_);
  const Record& survivor = records_[ScriptedJob::kFirstWorker];
  const int idle_ticks = survivor.idle_ticks;
  Pass(5 * kTicksBetweenKills);
  EXPECT_EQ(survivor.idle_ticks, idle_ticks);
  const int leases = survivor.leases;
  Pass(3 * (kMicroBatchTicks * kMicroBatches + kPushTicks));
  EXPECT_EQ(survivor.leases - leases, 3);
}

TEST_F(ReplacementTest, AReplacementGetsAShareWithinAStepAndLittleElseIsLost) {
  constexpr int kKills = 40;
  const int64_t before = steps();
  int waited = 0;
  int idle = 0;
  for (int kill = 0; kill < kKills; ++kill) {
    const PeerId victim = job_.workers.begin()->first;
    idle += records_[victim].idle_ticks;
    job_.Kill(victim);
    // The replacement comes at every point of a step.
    const int start_ticks = kStartTicks - kKills / 2 + kill;
    Pass(start_ticks);
    const Record& replacement = records_[StartWorker()];
    Pass(kTicksBetweenKills - start_ticks);
    EXPECT_EQ(replacement.checks, 2) << kill;
    waited += replacement.ticks_before_share;
  }
  const double healthy_step = kMicroBatchTicks * kMicroBatches + 2 * kPushTicks;
  const double efficiency = static_cast<double>(steps() - before) * healthy_step / living_ticks_;
  // The checks take two micro-batches. The victim's unfinished lease is most of the other loss.
  EXPECT_LT(waited, kKills * 4 * kMicroBatchTicks);
  EXPECT_LT(idle, kKills) << "a worker that has had a share hardly ever waits";
  EXPECT_GT(efficiency, 0.88);
}

}  // namespace
}  // namespace shoal::ps
