// How a coordinator runs a job that has tables.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

#include "common/tables/buckets.h"
#include "common/tables/row_forms.h"
#include "ps/coordinator/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr int kBuckets = 5;
constexpr int kTicksPerSecond = 4;
constexpr PeerId kSecondServer = ScriptedJob::kFirstServer + 1;
constexpr PeerId kNewcomer = ScriptedJob::kFirstWorker + 1;

std::multiset<int> EachOnce(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return {numbers.begin(), numbers.end()};
}

class TablesTest : public testing::Test {
 protected:
  TablesTest() {
    config_.model.type = ModelType::kExternal;
    config_.train.max_steps = 4;
    config_.cluster.servers = 2;
    config_.cluster.workers = 1;
    parameters_.SetTables({{.name = "users.weight", .width = 8},
                           {.name = "items.weight", .rows = 1 << 20, .width = 8}},
                          kBuckets);
  }

  ScriptedJob& Start() { return job_.emplace(config_, parameters_); }
  int64_t steps() const { return std::ssize(job_->disk.commits); }
  void RunUntilStep(int64_t step) {
    ASSERT_TRUE(job_->RunUntil([&] { return steps() >= step; }));
  }
  void RunUntilCall(const std::string& name) {
    ASSERT_TRUE(job_->RunUntil([&] { return job_->disk.calls[name] > 0; }));
  }
  int64_t saved_step() const { return job_->disk.checkpoint.value_or(Commit()).position.step; }
  nlohmann::json Status() { return nlohmann::json::parse(job_->Status()); }

  Config config_;
  ParameterList parameters_;
  std::optional<ScriptedJob> job_;
};

TEST_F(TablesTest, EachBucketIsSavedAndExportedOnceWithOrWithoutTensors) {
  for (const int chunks : {0, 1}) {
    if (chunks > 0) parameters_.Add("bias", {4}, /*decays=*/false);
    for (const int servers : {1, 3, kBuckets + 2}) {
      config_.cluster.servers = servers;
      ScriptedJob& job = Start();
      ASSERT_EQ(job.RunToEnd(), absl::OkStatus());
      EXPECT_EQ(job.disk.exported, EachOnce(kBuckets));
      EXPECT_EQ(job.disk.saved, EachOnce(chunks + kBuckets));
      EXPECT_EQ(saved_step(), 4);
    }
  }
}

TEST_F(TablesTest, ABucketWithAnotherBucketsIdIsAskedForAgain) {
  ScriptedJob& job = Start();
  const int spoilt = (BucketOf(0, kBuckets) + 1) % kBuckets;
  const std::vector<RowForm> forms = {StateForm(parameters_.tables(), TableOptimizer::kSparseAdam),
                                      WeightsForm(parameters_.tables())};
  int answers = 0;
  job.on_answer = [&](int chunk, Payload& values) {
    if (chunk != spoilt || answers++ % 2 == 1) return true;
    const RowForm& form = forms.at(answers / 2);
    std::vector<int64_t> counts(form.size());
    counts[0] = 1;
    const RowBlockWriter block(form, counts);
    block.sections()[0].ids[0] = 0;
    values = block.Finish();
    return true;
  };
  EXPECT_EQ(job.RunToEnd(), absl::OkStatus());
  EXPECT_EQ(answers, 4) << "the checkpoint and the export each ask twice";
}

TEST_F(TablesTest, StepsGoOnWhileACheckpointWaitsForBuckets) {
  config_.train.max_steps = 1000;
  config_.checkpoint.every_seconds = 1;
  ScriptedJob& job = Start();
  job.on_answer = [](int chunk, Payload& /*values*/) { return chunk != 0; };
  RunUntilStep(100);
  EXPECT_EQ(saved_step(), 0);
  EXPECT_THAT(job.log,
              AllOf(HasSubstr("saving the checkpoint of step"), HasSubstr("(80%), for 15")));
}

TEST_F(TablesTest, FewLargeBucketsAreUnderWayAtOnceButManySmallOnes) {
  config_.cluster.servers = 1;
  for (const auto& [bytes, under_way] : {std::pair(1 << 10, kBuckets), {1 << 30, 1}}) {
    ScriptedJob& job = Start();
    job.servers[ScriptedJob::kFirstServer].report.tables = {{1, 0, bytes}, {}};
    std::set<int> asked;
    job.on_answer = [&](int chunk, Payload& /*values*/) {
      asked.insert(chunk);
      return false;
    };
    job.Tick(10 * kTicksPerSecond);
    EXPECT_EQ(asked.size(), under_way);
  }
}

TEST_F(TablesTest, WritingInTheBackgroundIsReportedAndWaitedFor) {
  config_.cluster.wait_timeout_s = 5;
  config_.cluster.stuck_timeout_s = 5;
  for (const auto& [call, activity] : {std::pair("OpenNewest", "verifying the newest checkpoint"),
                                       {"OnStart", "verifying the best model so far"},
                                       {"OnAllWeights", "writing the model of step 4"},
                                       {"OnFinished", "writing the exported model"}}) {
    ScriptedJob& job = Start();
    job.disk.slow = {call};
    RunUntilCall(call);
    job.Tick(20 * kTicksPerSecond);
    EXPECT_EQ(Status()["activity"], activity);
    EXPECT_THAT(job.log, AllOf(HasSubstr(std::string(activity) + ", for 15 s now"),
                               Not(HasSubstr("waiting for"))));
    job.disk.slow.clear();
    EXPECT_EQ(job.RunToEnd(), absl::OkStatus()) << call;
    EXPECT_EQ(job.disk.exported, EachOnce(kBuckets));
    EXPECT_EQ(job.disk.calls["SaveTerms"], 2) << "once for the term, and once when it is live";
  }
}

TEST_F(TablesTest, AStopDuringALongExportSavesTheLastStep) {
  for (const char* call : {"OnAllWeights", "OnFinished"}) {
    ScriptedJob& job = Start();
    job.disk.slow = {call};
    RunUntilCall(call);
    job.coordinator.Interrupt();
    EXPECT_THAT(job.RunToEnd().message(), HasSubstr("stopped after step 4, with a checkpoint"));
  }
}

TEST_F(TablesTest, AServerLostDuringALongExportCostsNoStep) {
  for (const char* call : {"OnAllWeights", "OnFinished"}) {
    ScriptedJob& job = Start();
    job.disk.slow = {call};
    RunUntilCall(call);
    job.Kill(kSecondServer);
    job.disk.slow.clear();
    job.AddServer(kSecondServer + 1);
    EXPECT_EQ(job.RunToEnd(), absl::OkStatus());
    EXPECT_THAT(job.log, HasSubstr("no step was lost; going on from the checkpoint of step 4"));
    EXPECT_EQ(steps(), 4);
    EXPECT_EQ(job.disk.exported, EachOnce(kBuckets));
  }
}

TEST_F(TablesTest, ATableMayBeUnusedButNothingBeyondTheTables) {
  parameters_.Add("bias", {4}, /*decays=*/false);
  ScriptedJob& job = Start();
  int unused = 2;
  job.workers[ScriptedJob::kFirstWorker].compute = [&](const Lease& lease) {
    return LeaseResult{.lease = lease, .tally = {1, 1}, .unused_tensors = {unused}};
  };
  RunUntilStep(1);
  EXPECT_THAT(job.disk.commits[0].idle, ElementsAre(Idleness{2, 1, true}));
  unused = 3;
  job.Tick(4);
  EXPECT_EQ(steps(), 1);
}

TEST_F(TablesTest, StatusAndMetricsAddUpTablesAndShards) {
  ScriptedJob& job = Start();
  job.servers[ScriptedJob::kFirstServer].report.tables = {{1, 2, 100}, {3, 0, 300}};
  job.servers[kSecondServer].report.tables = {{10, 20, 1000}, {30, 0, 3000}};
  RunUntilStep(2);
  const nlohmann::json status = Status();
  EXPECT_EQ(status["tables"], nlohmann::json::parse(R"([
      {"name": "users.weight", "rows": 11, "candidates": 22, "bytes": 1100},
      {"name": "items.weight", "rows": 33, "candidates": 0, "bytes": 3300}])"));
  EXPECT_EQ(status["servers"][1]["tables"],
            nlohmann::json::parse(R"({"rows": 40, "candidates": 20, "bytes": 4000})"));
  EXPECT_EQ(job.disk.metrics.tables.at(1).rows, 33);
  EXPECT_EQ(job.disk.metrics.shards.at(0).bytes, 400);
}

TEST_F(TablesTest, AShortageOfMemoryEndsTheJobWithACheckpointAndSaysWhatItNeeds) {
  config_.train.max_steps = 1024;
  ScriptedJob& job = Start();
  RunUntilStep(4);
  ASSERT_EQ(steps(), 4);
  ShardReport& report = job.servers[kSecondServer].report;
  report.tables = {{1000, 0, 8 << 20}, {}};
  report.shortage = {9 << 20, 1 << 19};
  const absl::Status outcome = job.RunToEnd();
  EXPECT_TRUE(absl::IsResourceExhausted(outcome));
  EXPECT_EQ(saved_step(), 4);
  // The users grow by 2 MiB a step, and each of the 2^20 items takes 96 + 32 bytes.
  EXPECT_EQ(outcome.message(),
            "server 3 on host is running out of memory: its tables hold 9.0 MiB, and 512.0 KiB are "
            "free. The job's tables need about 2.1 GiB over all servers, when all rows are stored "
            "and if new ids keep coming at this rate for the remaining 1,020 steps. With more "
            "servers (cluster.servers) or more memory, the same command resumes from the "
            "checkpoint of step 4; a new run needs less with tables.optimizer=rowwise_adagrad, or "
            "with a higher min_count or a lower expire_after_steps in its tables");
}

TEST_F(TablesTest, AShortageAfterTheLastStepLetsTheJobFinish) {
  ScriptedJob& job = Start();
  job.disk.slow = {"OnAllWeights"};
  RunUntilCall("OnAllWeights");
  job.servers[kSecondServer].report.shortage = MemoryShortage();
  job.Tick(2);
  job.disk.slow.clear();
  EXPECT_EQ(job.RunToEnd(), absl::OkStatus());
}

TEST_F(TablesTest, AShortageWhileACheckpointIsLoadedEndsTheJob) {
  ScriptedJob& job = Start();
  job.disk.checkpoint = Commit{{.step = 4, .updates = 4}};
  job.servers[kSecondServer].report.shortage = MemoryShortage();
  job.servers[kSecondServer].awaited = {-1};  // The server never gets all that it awaits.
  EXPECT_THAT(job.RunToEnd().message(), AllOf(HasSubstr("need at least"),
                                              HasSubstr("resumes from the checkpoint of step 4")));
}

class NewcomerTest : public TablesTest {
 protected:
  // The newcomer's checks take `ticks`, and are lost if their step is committed meanwhile.
  void StartWithNewcomer(int ticks) {
    config_.train.max_steps = 1'000'000;
    Start();
    RunUntilStep(1);
    ticks_ = ticks;
    job_->AddWorker(kNewcomer);
    job_->workers[kNewcomer].compute = [this](const Lease& lease) -> std::optional<LeaseResult> {
      LeaseResult result = ScriptedJob::ResultOf(lease);
      admitted_ = admitted_ || lease.kind == LeaseKind::kTrain;
      if (lease.kind != LeaseKind::kCheck) return result;
      if (std::exchange(check_, lease) != lease) {
        spent_ = 0;
        ++checks_;
      }
      if (++spent_ < ticks_) return std::nullopt;
      result.abandoned = steps() > lease.step;
      return result;
    };
  }

  // The share of the next `seconds` in which no step is committed.
  double StalledShare(int seconds) {
    const int64_t before = steps();
    job_->Tick(seconds * kTicksPerSecond);
    return 1 - static_cast<double>(steps() - before) / (seconds * kTicksPerSecond);
  }

  int ticks_ = 0;
  int spent_ = 0;
  int checks_ = 0;
  Lease check_;
  bool admitted_ = false;
};

TEST_F(NewcomerTest, ASlowOneIsAdmittedAfterOneLostCheck) {
  for (const Mode mode : {Mode::kSync, Mode::kAsync}) {
    config_.cluster.mode = mode;
    checks_ = 0;
    admitted_ = false;
    StartWithNewcomer(20);
    EXPECT_TRUE(job_->RunUntil([&] { return admitted_; }));
    EXPECT_EQ(checks_, 3);
  }
}

TEST_F(NewcomerTest, NoStepWaitsInAJobWithoutTables) {
  parameters_ = {};
  parameters_.Add("bias", {4}, /*decays=*/false);
  StartWithNewcomer(20);
  EXPECT_EQ(StalledShare(30), 0);
}

TEST_F(NewcomerTest, OneThatHangsStallsTheJobOnceEvenAcrossTerms) {
  StartWithNewcomer(8);
  ASSERT_TRUE(job_->RunUntil([&] { return checks_ == 2; }));
  ticks_ = INT32_MAX;
  job_->Tick(2);
  EXPECT_THAT(Status()["awaited"], ElementsAre("worker 101 on host"));
  job_->Tick(5 * kTicksPerSecond);
  EXPECT_EQ(StalledShare(10), 0);
  job_->Kill(kSecondServer);
  job_->AddServer(kSecondServer + 1);
  ASSERT_TRUE(job_->RunUntil([&] { return checks_ == 3; }));
  EXPECT_EQ(StalledShare(10), 0);
}

TEST_F(NewcomerTest, OneThatIsTooSlowForAnyWaitCostsTheJobLittle) {
  StartWithNewcomer(70 * kTicksPerSecond);
  EXPECT_LT(StalledShare(700), 0.1);
  EXPECT_EQ(checks_, 2);
}

}  // namespace
}  // namespace shoal::ps
