// The recorder of a job with tables, whose exports and checks go on in the background.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "ps/checkpoint/testing/table_model.h"
#include "ps/run/run_recorder.h"

namespace shoal::ps {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int64_t kSteps = 30;

class TableRunTest : public testing::Test {
 protected:
  TableRunTest() {
    for (uint64_t seed = 1; model_.flat.empty() || model_.rows[0].size() < 20; ++seed) {
      model_ = TableModel::Random(seed, path_);
    }
    model_.index.manifest.eval_samples = 1;
    model_.index.manifest.traits.evaluates_by_callback = true;
  }

  void ChooseBest() {
    config().train.best_metric = "error";
    config().train.best_is = Direction::kLower;
    config().train.eval_every_steps = 1;
  }

  // Claims the folder and starts, as a new first server does.
  absl::Status Restart(int64_t step, const std::vector<std::string>& allowed_changes = {}) {
    recorder_.reset();
    directory_.reset();
    ASSIGN_OR_RETURN(directory_, RunDirectory::Claim(config(), allowed_changes));
    recorder_.emplace(*directory_, console_, ClusterFile());
    RETURN_IF_ERROR(recorder_->OnResolved(config(), model_.index.manifest, kSteps));
    return UntilWritten([&] { return recorder_->OnStart({.step = step}); });
  }

  absl::Status SendAll() {
    const ChunkLayout layout(model_.parameters());
    for (const int chunk : model_.ShuffledChunks(0)) {
      RETURN_IF_ERROR(layout.Contains(chunk)
                          ? recorder_->OnWeights(layout.Offset(chunk), model_.Weights(chunk))
                          : recorder_->OnBucket(chunk - layout.chunks(), model_.Weights(chunk)));
    }
    return absl::OkStatus();
  }
  absl::Status Export() {
    RETURN_IF_ERROR(SendAll());
    return UntilWritten([&] { return recorder_->OnAllWeights(); });
  }

  void Score(int64_t step, double error) {
    Scores scores;
    scores.means["error"].sum = error;
    recorder_->OnEvaluation(step, {}, scores);
  }

  // Each step's model has one row fewer than the last, so that the files' headers differ.
  void Evaluate(int64_t step, double error) {
    model_.rows[0].erase(model_.rows[0].begin());
    Score(step, error);
    if (recorder_->WantsWeights(/*last=*/false)) {
      ASSERT_EQ(Export(), absl::OkStatus());
    }
  }

  absl::Status Finish() {
    const Position last = {.step = kSteps, .updates = kSteps};
    RETURN_IF_ERROR(
        UntilWritten([&] { return recorder_->OnFinished(last, Ending::Cause::kPlan); }));
    recorder_->OnEnd(absl::OkStatus());
    return absl::OkStatus();
  }

  Config& config() { return model_.index.config; }
  std::string Read(const std::string& name) const {
    return ReadFile(path_ + "/" + name, 1 << 20).value();
  }
  void FlipLastBit(const std::string& name) const {
    std::string bytes = Read(name);
    bytes.back() ^= 1;
    ASSERT_TRUE(WriteFileAtomically(path_ + "/" + name, bytes).ok());
  }
  std::vector<std::string> List(const std::string& name) const {
    return ListFolder(path_ + "/" + name).value();
  }

  const std::string path_ =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  TableModel model_ = TableModel::Random(0, path_);
  Console console_{LineFile::Open("/dev/null").value()};
  std::optional<RunDirectory> directory_;
  std::optional<RunRecorder> recorder_;
};

TEST_F(TableRunTest, TheSummaryCountsTheExportedRowsAndARerunChangesNothing) {
  ASSERT_EQ(Restart(0), absl::OkStatus());
  ASSERT_EQ(Export(), absl::OkStatus());
  ASSERT_EQ(Finish(), absl::OkStatus());
  const std::string summary = Read("summary.json");
  const std::string weights = Read("model/model.safetensors");
  const auto json = nlohmann::json::parse(summary);
  EXPECT_EQ(json.at("parameters"), model_.flat.size());
  EXPECT_EQ(json.at("tables").size(), model_.rows.size());
  EXPECT_EQ(json.at("tables").at(0).at("name"), "table0.weight");
  EXPECT_EQ(json.at("tables").at(0).at("rows"), model_.rows[0].size());

  ASSERT_EQ(Restart(kSteps), absl::OkStatus());
  EXPECT_EQ(directory_->earlier_manifest()->parameters, model_.parameters());
  ASSERT_EQ(Export(), absl::OkStatus());
  ASSERT_EQ(Finish(), absl::OkStatus());
  EXPECT_EQ(Read("summary.json"), summary);
  EXPECT_TRUE(Read("model/model.safetensors") == weights);
  EXPECT_THAT(List("model"), ElementsAre("model.safetensors"));
}

TEST_F(TableRunTest, TheBestModelOutlastsARestartAndIsCopiedToTheExport) {
  ChooseBest();
  ASSERT_EQ(Restart(0), absl::OkStatus());
  Evaluate(1, 5);
  Evaluate(2, 3);
  const size_t best_rows = model_.rows[0].size();
  Evaluate(3, 4);
  for (const int64_t step : {int64_t{4}, kSteps}) {
    ASSERT_EQ(Restart(step), absl::OkStatus());
    const Payload flat = recorder_->ReadBest(0, std::ssize(model_.flat)).value();
    EXPECT_THAT(flat.As<float>(), testing::ElementsAreArray(model_.flat));
    ASSERT_EQ(Finish(), absl::OkStatus());
    EXPECT_TRUE(Read("model/model.safetensors") == Read("best/step-2/model.safetensors"));
    EXPECT_EQ(nlohmann::json::parse(Read("summary.json")).at("tables").at(0).at("rows"), best_rows);
  }
  EXPECT_THAT(List("best"), ElementsAre("step-2"));
}

TEST_F(TableRunTest, ADamagedBestModelIsFoundOnAResumeAndBeforeTheExport) {
  ChooseBest();
  ASSERT_EQ(Restart(0), absl::OkStatus());
  Evaluate(1, 5);
  std::filesystem::copy(path_ + "/best/step-1", path_ + "/kept");
  Evaluate(2, 3);
  FlipLastBit("best/step-2/model.safetensors");
  const auto names_damage =
      AllOf(HasSubstr("of step 2, is lost or damaged"), HasSubstr("its checksum does not match"));
  EXPECT_THAT(Finish().message(), names_damage);
  EXPECT_THAT(List("model"), IsEmpty());

  std::filesystem::rename(path_ + "/kept", path_ + "/best/step-1");
  EXPECT_THAT(Restart(3).message(), names_damage);
  ASSERT_EQ(Restart(3, {"train.best_metric"}), absl::OkStatus());
  ASSERT_EQ(Finish(), absl::OkStatus());
  EXPECT_TRUE(Read("model/model.safetensors") == Read("best/step-1/model.safetensors"));
}

TEST_F(TableRunTest, ANewStartOrTheEndGivesUpABestModelThatIsBeingWritten) {
  ChooseBest();
  ASSERT_EQ(Restart(0), absl::OkStatus());
  for (const bool ends : {false, true}) {
    Score(1, 5);
    ASSERT_EQ(SendAll(), absl::OkStatus());
    ASSERT_EQ(recorder_->OnAllWeights(), InProgress());
    if (ends) {
      recorder_->OnEnd(absl::CancelledError("stopped"));
    } else {
      ASSERT_EQ(recorder_->OnStart({.step = 0}), absl::OkStatus());
    }
    EXPECT_FALSE(recorder_->HasBest());
    EXPECT_THAT(List("best"), IsEmpty());
  }
}

// Each limit lets an export get a little further before it fails.
TEST_F(TableRunTest, AnExportThatLacksRoomOrDescriptorsStartsOver) {
  std::signal(SIGXFSZ, SIG_IGN);
  ChooseBest();
  for (const auto resource : {RLIMIT_FSIZE, RLIMIT_NOFILE}) {
    std::filesystem::remove_all(path_);
    ASSERT_EQ(Restart(0), absl::OkStatus());
    const auto repeat = [resource](const auto& call) {
      rlimit usual;
      getrlimit(resource, &usual);
      for (rlimit limit = {0, usual.rlim_max};;
           limit.rlim_cur += resource == RLIMIT_FSIZE ? 499 : 1) {
        setrlimit(resource, &limit);
        const absl::Status status = call();
        setrlimit(resource, &usual);
        if (absl::IsResourceExhausted(status)) continue;
        EXPECT_EQ(status, absl::OkStatus());
        EXPECT_GT(limit.rlim_cur, 0U);
        return;
      }
    };
    Score(1, 5);
    repeat([&] { return Export(); });
    repeat([&] { return Finish(); });
    EXPECT_THAT(List("best"), ElementsAre("step-1"));
    EXPECT_THAT(List("model"), ElementsAre("model.safetensors"));
    EXPECT_TRUE(Read("model/model.safetensors") == Read("best/step-1/model.safetensors"));
  }
}

TEST_F(TableRunTest, ALackOfRoomForTheStoredRowsShowsWithTheFirstBucket) {
  ASSERT_EQ(Restart(0), absl::OkStatus());
  TableMetrics metrics{.tables = std::vector<TableMetrics::Entry>(model_.rows.size())};
  metrics.tables[0].rows = int64_t{1} << 58;
  recorder_->OnTables(metrics);
  const Payload rows = model_.Weights(ChunkLayout(model_.parameters()).buckets().begin);
  const absl::Status refusal = recorder_->OnBucket(0, rows);
  EXPECT_TRUE(absl::IsResourceExhausted(refusal));
  EXPECT_THAT(refusal.message(), HasSubstr("the temporary file"));

  metrics.tables[0].rows = std::ssize(model_.rows[0]);
  recorder_->OnTables(metrics);
  EXPECT_EQ(Export(), absl::OkStatus());
}

TEST_F(TableRunTest, AJobThatCouldNeverBeExportedDoesNotStart) {
  model_.index.manifest.parameters.SetTables(
      {{.name = "huge.weight", .rows = int64_t{1} << 40, .width = 1 << 16}}, 64);
  const absl::Status refusal = Restart(0);
  EXPECT_TRUE(absl::IsInvalidArgument(refusal));
  EXPECT_THAT(refusal.message(), HasSubstr("huge.weight"));
}

TEST_F(TableRunTest, NoFlagAllowsAnotherSeedOrAnotherOptimizerForTheRows) {
  config().tables.optimizer = TableOptimizer::kAdagrad;
  ASSERT_EQ(Restart(0), absl::OkStatus());
  ASSERT_EQ(model_.SaveCheckpoint(), absl::OkStatus());
  ++config().seed;
  EXPECT_THAT(Restart(9, {"seed"}).message(), HasSubstr("keep that seed"));
  --config().seed;
  config().tables.optimizer = TableOptimizer::kSgd;
  EXPECT_THAT(Restart(9, {"tables.optimizer"}).message(),
              HasSubstr("set tables.optimizer to adagrad"));
}

}  // namespace
}  // namespace shoal::ps
