// How the supervisor stops a job on a signal.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tools/cli/supervisor/test_support.h"

namespace shoal::cli {
namespace {

using absl::Seconds;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Supervisor, AStopSparesTheHolderOfAShardEvenIfTheFirstServerIsKilled) {
  FakeJob job(MakeConfig(1, 1));
  job.report.shard_holders = {"worker-0"};
  job.obeys_signals = false;
  job.Run(Seconds(1));
  job.Interrupt();
  job.End("server-0", 128 + SIGKILL);
  job.Run(Seconds(8));
  EXPECT_THAT(job.processes.at(job.Find("server-0")).signals, ElementsAre(SIGINT));
  EXPECT_THAT(job.processes.at(job.Find("worker-0")).signals, ElementsAre());
}

TEST(Supervisor, ASignalIsPassedOnAndOnlyALaterOneStopsAtOnce) {
  FakeJob job(MakeConfig(1, 1));
  job.obeys_signals = false;
  job.Run(Seconds(1));
  for (int i = 0; i < 2; ++i) {
    job.Interrupt();
    job.Run(kTick);
  }
  job.Run(Seconds(20));
  EXPECT_FALSE(job.done());
  EXPECT_THAT(job.processes[0].signals, ElementsAre(SIGINT));
  EXPECT_THAT(job.logs, ElementsAre(HasSubstr("another signal stops at once")));
  job.Interrupt();
  job.Run(kTick);
  EXPECT_THAT(job.failure(), HasSubstr("stopped at once"));
}

TEST(Supervisor, ASignalBeforeTheStartStartsNothing) {
  FakeJob job(MakeConfig(1, 1));
  job.Interrupt();
  job.Run(kTick);
  EXPECT_TRUE(absl::IsCancelled(job.outcome().status()));
  EXPECT_TRUE(job.processes.empty());
}

TEST(Supervisor, AFirstServerKilledDuringAStopIsRestartedOnlyWithReplicas) {
  for (const int replicas : {1, 2}) {
    FakeJob job(MakeConfig(2, 1, replicas));
    job.Run(Seconds(1));
    job.Interrupt();
    job.End("server-0", 128 + SIGKILL);
    job.Run(Seconds(5));
    EXPECT_EQ(job.Starts("server-0"), replicas);
    EXPECT_EQ(job.outcome().value_or(-1), replicas == 2 ? 128 + SIGINT : -1);
  }
}

}  // namespace
}  // namespace shoal::cli
