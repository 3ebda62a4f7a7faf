// How the supervisor treats scripts, and a job's owner.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tools/cli/supervisor/test_support.h"

namespace shoal::cli {
namespace {

using absl::Seconds;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Supervisor, AnOwnerIsTheFirstWorkerAndTheOthersFollowIt) {
  FakeJob job(MakeConfig(1, 3), /*scripts=*/true, /*has_owner=*/true);
  job.report.anyone_joined = false;
  job.Run(Seconds(5));
  EXPECT_EQ(job.Running(), 1);
  job.report.anyone_joined = true;
  job.Run(Seconds(1));
  EXPECT_EQ(job.Running(), 3);
  EXPECT_EQ(job.Starts("worker-0"), 0);
  job.events.scale_request = 0;
  job.Run(Seconds(1));
  EXPECT_EQ(job.Running(), 1);
  job.events.scale_request = 2;
  job.Run(Seconds(1));
  EXPECT_EQ(job.Starts("worker-1"), 2);
  job.End("worker-1", 2);
  job.Run(Seconds(10));
  EXPECT_FALSE(job.done());
  EXPECT_THAT(job.logs, Contains(HasSubstr("going on without worker")));
}

TEST(Supervisor, AJobStopsWithACheckpointOnceItsOwnerHasLeft) {
  for (const bool obeys : {true, false}) {
    FakeJob job(MakeConfig(2, 2), /*scripts=*/true, /*has_owner=*/true);
    job.obeys_signals = obeys;
    job.Run(Seconds(1));
    job.events.owner_has_left = true;
    job.Run(Seconds(60));
    ASSERT_TRUE(job.done());
    EXPECT_THAT(job.processes[0].signals, ElementsAre(SIGTERM));
    EXPECT_EQ(job.Running(), 0);
    if (obeys) {
      EXPECT_EQ(job.outcome().value(), 128 + SIGTERM);
    } else {
      EXPECT_THAT(job.failure(), HasSubstr("did not stop"));
    }
  }
}

TEST(Supervisor, AnOwnerThatLeavesAFinishedJobDoesNotFailIt) {
  FakeJob job(MakeConfig(1, 2), /*scripts=*/true, /*has_owner=*/true);
  job.obeys_signals = false;
  job.Run(Seconds(1));
  job.events.owner_has_left = true;
  job.Run(kTick);
  job.End("server-0", 0);
  job.events.final_workers = {"worker-0", "worker-1"};
  job.Run(Seconds(3));
  EXPECT_FALSE(job.done());
  job.End("worker-1", 0);
  job.Run(kTick);
  EXPECT_EQ(job.outcome().value(), 0);
}

TEST(Supervisor, AScriptThatNeverJoinsOrExitsInItsLoopFailsTheJob) {
  for (const bool joins : {false, true}) {
    FakeJob job(MakeConfig(1, 1), /*scripts=*/true);
    job.report = {.anyone_joined = joins, .last_worker_was_lost = joins};
    job.Run(Seconds(1));
    job.End("worker-0", 0);
    job.Run(Seconds(10));
    EXPECT_THAT(job.failure(), HasSubstr(joins ? "inside its loop" : "never got into the job"));
    EXPECT_EQ(job.Starts("worker-0"), 1);
  }
}

TEST(Supervisor, TheScriptsOfAFinishedJobAreAwaitedAndDecideItsOutcome) {
  for (const std::string expected : {"OK", "ended with 1", "did not end", "after the export"}) {
    FakeJob job(MakeConfig(1, 2), /*scripts=*/true);
    job.Run(Seconds(1));
    job.End("server-0", 0);
    job.events.final_workers = {"joined-by-hand", "worker-0"};
    job.Run(Seconds(20));
    EXPECT_FALSE(job.done());
    if (expected == "OK") job.End("worker-0", 0);
    if (expected == "ended with 1") job.End("worker-0", 1);
    if (expected == "after the export") job.Interrupt();
    job.Run(Seconds(30));
    EXPECT_THAT(job.failure(), HasSubstr(expected));
    EXPECT_THAT(job.orphans_killed, Contains("worker-1"));
    EXPECT_EQ(job.orphans_killed.size(), expected == "OK" ? 1U : 2U);
  }
}

}  // namespace
}  // namespace shoal::cli
