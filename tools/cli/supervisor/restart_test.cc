// Tests of which processes the supervisor replaces, and of when it gives up.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tools/cli/supervisor/test_support.h"

namespace shoal::cli {
namespace {

using absl::Seconds;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Supervisor, AKilledWorkerRestartsAtOnceAFailedOneAfterAPauseAndOthersNever) {
  FakeJob job(MakeConfig(1, 4));
  job.Run(Seconds(1));
  job.End("worker-0", 128 + SIGKILL);
  job.End("worker-1", 1);
  job.End("worker-2", 2);
  job.End("worker-3", 0);
  job.Run(kTick);
  EXPECT_EQ(job.Running(), 2);
  job.Run(Seconds(30));
  EXPECT_EQ(job.Running(), 3);
  EXPECT_EQ(job.Starts("worker-1"), 2);
}

TEST(Supervisor, RestartsEndAfterEightWithoutProgress) {
  for (const bool trains : {true, false}) {
    FakeJob job(MakeConfig(1, 1));
    job.trains = trains;
    job.Run(Seconds(1));
    for (int i = 0; i < 20 && !job.done(); ++i) {
      job.End("worker-0", 1);
      job.Run(Seconds(2));
    }
    ASSERT_EQ(job.done(), !trains);
    if (trains) continue;
    EXPECT_EQ(job.Starts("worker-0"), 8);
    EXPECT_THAT(job.failure(),
                HasSubstr("no worker is left: worker 1008 ended with 1, like the 7"));
  }
}

TEST(Supervisor, AProcessThatCannotStartFailsTheJob) {
  for (const char* name : {"server-0", "server-1", "worker-0"}) {
    FakeJob job(MakeConfig(2, 1), /*scripts=*/true);
    job.unstartable = name;
    job.Run(Seconds(10));
    EXPECT_THAT(job.failure(), HasSubstr("cannot run"));
    EXPECT_EQ(job.Starts(name), 1);
  }
}

TEST(Supervisor, FrozenProcessesAreReplacedButNotEarly) {
  for (const char* name : {"server-0", "server-1", "worker-0"}) {
    FakeJob job(MakeConfig(2, 1));
    job.Run(Seconds(1));
    job.Freeze(job.Find(name));
    job.Run(Seconds(4));
    EXPECT_EQ(job.Starts(name), 1) << name;
    job.Run(Seconds(4));
    EXPECT_EQ(job.Starts(name), 2) << name;
    EXPECT_EQ(job.processes.size(), 4U) << name;
  }
}

TEST(Supervisor, AFirstServerThatHasEndedOrHasNoAddressIsNotTakenForFrozen) {
  FakeJob ended(MakeConfig(1, 1));
  ended.Run(Seconds(1));
  ended.has_ended = true;
  ended.Freeze(0);
  ended.Run(Seconds(60));
  EXPECT_EQ(ended.Starts("server-0"), 1);

  FakeJob job(MakeConfig(1, 1));
  job.gives_address = false;
  job.Run(Seconds(60));
  EXPECT_THAT(job.logs, ElementsAre(HasSubstr("is the disk full?")));
  EXPECT_THAT(job.failure(), HasSubstr("cluster.wait_timeout_s"));
}

}  // namespace
}  // namespace shoal::cli
