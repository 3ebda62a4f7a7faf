// When a coordinator resizes a job, what it says, and what it refuses. The simulator moves the
// values.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "ps/coordinator/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr PeerId kFirst = ScriptedJob::kFirstServer;
constexpr int kTicksPerSecond = 4;

class ResizerTest : public testing::Test {
 protected:
  ScriptedJob& Start(int servers) {
    Config config;
    config.model.type = ModelType::kExternal;
    config.train.max_steps = 10'000;
    config.cluster.servers = servers;
    config.cluster.workers = 1;
    ParameterList parameters;
    parameters.SetTables({{.name = "users.weight", .width = 8}}, /*buckets=*/8);
    job_.emplace(config, parameters);
    EXPECT_TRUE(job_->RunUntil([this] { return steps() >= 2; }));
    return *job_;
  }

  int64_t steps() const { return std::ssize(job_->disk.commits); }
  nlohmann::json Status() { return nlohmann::json::parse(job_->Status()); }
  nlohmann::json Scale(int servers) {
    return nlohmann::json::parse(job_->Status(ScaleRequest{servers}));
  }

  // The job must go on to train on so many shards, having replayed and saved nothing.
  void ExpectToTrainOn(int shards) {
    job_->Tick(2 * kTicksPerSecond);
    const int64_t before = steps();
    job_->Tick(kTicksPerSecond);
    const nlohmann::json status = Status();
    EXPECT_EQ(status["shards"], shards) << job_->log;
    EXPECT_GT(steps(), before);
    EXPECT_EQ(status["step"], steps());
    EXPECT_FALSE(job_->disk.checkpoint);
  }

  std::optional<ScriptedJob> job_;
};

TEST_F(ResizerTest, AJobTrainsOnUntilAllItsServersAreThereAndReleasesThoseThatItGivesUp) {
  ScriptedJob& job = Start(1);
  EXPECT_EQ(Scale(4)["wanted_shards"], 4);
  job.AddServer(kFirst + 1);
  job.AddServer(kFirst + 2);
  ExpectToTrainOn(1);
  EXPECT_EQ(Status()["resizing"], true);
  job.AddServer(kFirst + 3);
  ExpectToTrainOn(4);
  EXPECT_EQ(Status()["resizing"], false);
  Scale(2);
  ExpectToTrainOn(2);
  EXPECT_EQ(Status()["servers"].size(), 2);
  EXPECT_THAT(job.log, HasSubstr("going from 1 shard to 4"));
  EXPECT_THAT(job.log, HasSubstr("server 5 on host was released"));
  // The server has missed its Stop, and says Hello again.
  job.AddServer(kFirst + 3);
  EXPECT_EQ(Status()["servers"].size(), 2);
}

TEST_F(ResizerTest, AtTheDeadlineAJobTakesTheServersThatHaveComeAndLaterTheRest) {
  ScriptedJob& job = Start(1);
  Scale(3);
  job.AddServer(kFirst + 1);
  job.Tick(60 * kTicksPerSecond);
  ExpectToTrainOn(2);
  EXPECT_THAT(Status()["scale_refusal"].dump(), HasSubstr("only 2 joined in time"));
  job.AddServer(kFirst + 2);
  ExpectToTrainOn(3);
  EXPECT_TRUE(Status()["scale_refusal"].is_null());
}

TEST_F(ResizerTest, OnlyAServerThatAddsAShardChangesTheWantedNumberAsItComesAndGoes) {
  ScriptedJob& job = Start(1);
  job.AddServer(kFirst + 1, /*adds_shard=*/true);
  ExpectToTrainOn(2);
  job.servers[kFirst + 1].report.leaving = true;
  ExpectToTrainOn(1);
  job.AddServer(kFirst + 2);
  ExpectToTrainOn(1);
  EXPECT_EQ(Status()["wanted_shards"], 1);
}

TEST_F(ResizerTest, ALeavingServerHandsOverAndTheJobGrowsBack) {
  ScriptedJob& job = Start(3);
  job.servers[kFirst + 1].report.leaving = true;
  ExpectToTrainOn(2);
  EXPECT_EQ(Status()["term"], 2);
  job.AddServer(kFirst + 3);
  job.AddServer(kFirst + 4);
  ExpectToTrainOn(3);
  job.servers[kFirst + 2].report.leaving = true;
  ExpectToTrainOn(3);
  EXPECT_THAT(job.log, HasSubstr("server 3 on host is leaving"));
  EXPECT_THAT(job.log, HasSubstr("moving shards to spares"));
  EXPECT_THAT(job.log, HasSubstr("server 4 on host left"));
  EXPECT_THAT(job.log, Not(HasSubstr("lost")));
}

TEST_F(ResizerTest, AStopThatReachesTheOtherServersFirstMovesNothing) {
  ScriptedJob& job = Start(2);
  job.servers[kFirst + 1].report.leaving = true;
  job.Tick();
  job.Status(StopRequest{});
  ASSERT_TRUE(job.RunUntil([&] { return job.disk.checkpoint.has_value(); }));
  EXPECT_EQ(job.disk.checkpoint->position.step, steps());
  EXPECT_THAT(job.log, HasSubstr("is leaving"));
  EXPECT_THAT(job.log, Not(HasSubstr("going from")));
}

TEST_F(ResizerTest, AStopInTheMiddleOfAMoveWaitsForRoomOnTheDisk) {
  for (const bool room_comes : {true, false}) {
    ScriptedJob& job = Start(1);
    job.AddServer(kFirst + 1);
    job.servers[kFirst + 1].awaited = {0};
    Scale(2);
    ASSERT_TRUE(job.RunUntil([&] { return job.log.find("going from") != std::string::npos; }));
    job.disk.full = {"SaveTerms"};
    job.Status(StopRequest{});
    job.Tick(10 * kTicksPerSecond);
    if (room_comes) job.disk.full.clear();
    EXPECT_THAT(job.RunToEnd().message(),
                HasSubstr(room_comes ? "with a checkpoint" : "the disk has no room"));
    EXPECT_EQ(job.disk.checkpoint.value_or(Commit()).position.step, room_comes ? steps() : 0);
  }
}

TEST_F(ResizerTest, AJobThatWaitsForALostServerCanBeAskedToDoWithoutIt) {
  ScriptedJob& job = Start(2);
  job.Kill(kFirst + 1);
  job.Tick(kTicksPerSecond);
  EXPECT_EQ(Status()["awaited"][0], "1 more server to join");
  Scale(1);
  job.Tick(2 * kTicksPerSecond);
  EXPECT_EQ(Status()["phase"], "training");
  EXPECT_EQ(Status()["shards"], 1);
}

TEST_F(ResizerTest, AMoveThatMakesNoProgressOrRunsShortOfMemoryIsGivenUp) {
  for (const bool is_short : {false, true}) {
    ScriptedJob& job = Start(1);
    job.AddServer(kFirst + 1);
    job.servers[kFirst + 1].awaited = {0};
    if (is_short) job.servers[kFirst + 1].report.shortage = MemoryShortage();
    Scale(2);
    ASSERT_TRUE(job.RunUntil([&] { return Status()["wanted_shards"] == 1; }));
    EXPECT_THAT(Status()["scale_refusal"].dump(),
                HasSubstr(is_short ? "server 3 on host lacks the memory"
                                   : "server 3 on host has received nothing"));
    job.Tick(2 * kTicksPerSecond);
    EXPECT_THAT(job.log, Not(HasSubstr("now on")));
  }
}

TEST_F(ResizerTest, AMoveThatLosesItsNewServerIsNotReportedAsDone) {
  ScriptedJob& job = Start(1);
  job.AddServer(kFirst + 1);
  job.servers[kFirst + 1].awaited = {0};
  Scale(2);
  ASSERT_TRUE(job.RunUntil([&] { return job.log.find("going from") != std::string::npos; }));
  job.Kill(kFirst + 1);
  ExpectToTrainOn(1);
  EXPECT_THAT(job.log, HasSubstr("the move was abandoned; still on 1 shard"));
  EXPECT_THAT(job.log, Not(HasSubstr("now on")));
  job.AddServer(kFirst + 2);
  ExpectToTrainOn(2);
  EXPECT_THAT(job.log, HasSubstr("now on 2 shards"));
}

TEST_F(ResizerTest, ShardsThatWouldNotFitStayWhereTheyAre) {
  ScriptedJob& job = Start(2);
  for (auto& [id, server] : job.servers) {
    server.report.tables = {{.rows = 1, .bytes = int64_t{1} << 30}};
    server.report.free_bytes = int64_t{1} << 30;
  }
  job.Tick();
  const nlohmann::json status = Scale(1);
  EXPECT_EQ(status["wanted_shards"], 2);
  EXPECT_THAT(status["scale_refusal"].dump(), HasSubstr("server 2 on host would need about"));
  ExpectToTrainOn(2);

  job.servers[kFirst + 1].report.leaving = true;
  job.Tick(2 * kTicksPerSecond);
  EXPECT_THAT(job.log, HasSubstr("the leaving servers stay for a checkpoint"));
  EXPECT_EQ(job.disk.checkpoint.value_or(Commit()).position.step, steps());
  EXPECT_EQ(Status()["awaited"][0], "1 more server to join");
  job.AddServer(kFirst + 2);
  job.Tick(2 * kTicksPerSecond);
  EXPECT_THAT(job.log, HasSubstr("no step was lost"));
  EXPECT_THAT(job.log, Not(HasSubstr("a shard was lost")));
}

}  // namespace
}  // namespace shoal::ps
