// How the supervisor follows the wanted numbers of workers and servers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tools/cli/supervisor/test_support.h"

namespace shoal::cli {
namespace {

using absl::Seconds;
using testing::ElementsAre;

TEST(Supervisor, ScalingDismissesTheLastWorkersAndZeroPausesTheJob) {
  FakeJob job(MakeConfig(1, 3));
  job.Run(Seconds(1));
  for (const int count : {1, 0, 2}) {
    job.events.scale_request = count;
    job.Run(Seconds(5));
    EXPECT_EQ(job.Running(), 1 + count);
    EXPECT_EQ(job.Find("worker-0") >= 0, count > 0);
  }
  EXPECT_EQ(job.processes.back().spec.workers, 2);
}

TEST(Supervisor, TheHolderOfAShardIsDismissedLastAndGetsTimeForItsCheckpoint) {
  FakeJob job(MakeConfig(1, 3));
  // The report that comes with the request still names an earlier holder.
  job.report.shard_holders = {"worker-0"};
  job.Run(Seconds(1));
  job.events.scale_request = 1;
  job.Run(kTick);
  job.report.shard_holders = {"worker-2"};
  job.Run(Seconds(1));
  const ProcessId holder = job.Find("worker-2");
  ASSERT_GE(holder, 0);
  EXPECT_EQ(job.Running(), 2);

  job.obeys_signals = false;
  for (const int count : {0, 1}) {
    job.events.scale_request = count;
    job.Run(Seconds(4));
  }
  EXPECT_THAT(job.processes[holder].signals, ElementsAre(SIGTERM));
  EXPECT_EQ(job.Starts("worker-0"), 1);
  job.End(holder, 0);
  job.Run(kTick);
  EXPECT_EQ(job.Starts("worker-0"), 2);
}

TEST(Supervisor, WantedServersAreStartedAndReleasedOnesStayAwayAlsoUnderANewFirstServer) {
  FakeJob job(MakeConfig(1, 0));
  job.report.wanted_shards = 4;
  job.Run(Seconds(3));
  ASSERT_EQ(job.Running(), 4);
  EXPECT_EQ(job.processes.back().spec.servers, 4);

  // Whichever servers the coordinator releases, it may do so before it has been heard to want less.
  job.End("server-1", 0);
  job.Run(kTick);
  job.report.wanted_shards = 2;
  job.Run(Seconds(10));
  EXPECT_THAT(job.processes[job.Find("server-3")].signals, ElementsAre());
  job.End("server-2", 0);
  job.End("server-0", 128 + SIGKILL);
  job.report.wanted_shards.reset();
  job.Run(Seconds(10));
  EXPECT_EQ(job.Running(), 2);
  EXPECT_EQ(job.processes.size(), 5U);

  // A server that is still wanted comes back, whether it was killed or asked to end.
  job.report.wanted_shards = 2;
  for (const int status : {128 + SIGKILL, 0}) {
    job.End("server-3", status);
    job.Run(Seconds(2));
    EXPECT_GE(job.Find("server-3"), 0);
  }
  job.report.wanted_shards = 3;
  job.Run(Seconds(1));
  EXPECT_GE(job.Find("server-1"), 0);
  EXPECT_EQ(job.Running(), 3);
}

TEST(Supervisor, OnlySparesBeyondTheWantedNumberAreDismissed) {
  FakeJob job(MakeConfig(4, 0));
  job.obeys_signals = false;
  job.report.wanted_shards = 4;
  job.report.spares = {"server-0", "server-1", "server-2"};
  job.Run(Seconds(5));
  job.report.wanted_shards = 3;
  job.Run(Seconds(5));
  for (const FakeJob::FakeProcess& server : job.processes) {
    EXPECT_EQ(server.signals, server.spec.index == 2 ? std::vector{SIGTERM} : std::vector<int>());
  }
  job.End("server-2", 0);
  job.Run(Seconds(5));
  EXPECT_EQ(job.Running(), 3);
}

TEST(Supervisor, AServerFromElsewhereCountsForAsLongAsItIsThere) {
  FakeJob job(MakeConfig(2, 0));
  job.report.server_count = 1;
  job.report.wanted_shards = 2;
  job.Run(Seconds(3));
  job.End("server-1", 128 + SIGKILL);
  job.Run(Seconds(1));
  EXPECT_EQ(job.Running(), 2) << "a spare is no reason to do without a server of our own";

  job.report.wanted_shards = 3;
  job.End("server-0", 128 + SIGKILL);
  job.report.server_count = 0;
  job.Run(Seconds(1));
  job.report.server_count = 1;
  job.Run(Seconds(5));
  EXPECT_EQ(job.Starts("server-2"), 0);

  job.report.server_count = 0;
  job.Run(Seconds(1));
  EXPECT_EQ(job.Running(), 3);
}

}  // namespace
}  // namespace shoal::cli
