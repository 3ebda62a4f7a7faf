#include "ps/run/run_recorder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/folders.h"
#include "common/config/file/config_file.h"
#include "ps/checkpoint/checksums.h"

namespace shoal::ps {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kSteps = 30;

// Plays the coordinator of a script's job that evaluates after each step. The weights of step N
// are N, N + 0.5 and the whole number -N.
class RunRecorderTest : public testing::Test {
 protected:
  RunRecorderTest() {
    manifest_.train_samples = 1000;
    manifest_.eval_samples = 1;
    manifest_.traits.evaluates_by_callback = true;
    manifest_.parameters.Add("weight", {2}, true);
    manifest_.parameters.Add("count", {1}, false);
    manifest_.parameters.ExportAs(1, ExportType::kI64, {"tied"});
  }

  // Claims the folder and starts, as a new first server does.
  absl::Status Restart(int64_t step, const std::vector<std::string>& allowed_changes = {}) {
    recorder_.reset();
    directory_.reset();
    config_ =
        ParseConfig("model: {type: external}", "job.yaml",
                    {"output_dir=" + path_, "train.best_metric=wer", "train.best_is=lower",
                     "train.patience=3", "train.eval_every_steps=1", "train.precision=fp32",
                     "train.max_steps=30", absl::StrCat("train.patience_threshold=", threshold_)})
            .value();
    directory_.emplace(RunDirectory::Claim(config_, allowed_changes).value());
    recorder_.emplace(*directory_, console_, ClusterFile());
    EXPECT_EQ(recorder_->OnResolved(config_, manifest_, kSteps), absl::OkStatus());
    return recorder_->OnStart({.step = step});
  }

  void Score(int64_t step, double wer) {
    Scores scores;
    scores.means["wer"].sum = wer;
    recorder_->OnEvaluation(step, {}, scores);
  }

  absl::Status SendWeights(int64_t step) {
    const auto number = static_cast<float>(step);
    const auto values =
        std::make_shared<std::vector<float>>(std::vector<float>{number, number + 0.5F, -number});
    const absl::Status sent = recorder_->OnWeights(0, {values, absl::MakeConstSpan(*values)});
    return sent.ok() ? recorder_->OnAllWeights() : sent;
  }

  // Returns whether patience has run out.
  bool Evaluate(int64_t step, double wer) {
    Score(step, wer);
    const bool out_of_patience = recorder_->OutOfPatience();
    if (recorder_->WantsWeights(/*last=*/false)) {
      EXPECT_EQ(SendWeights(step), absl::OkStatus());
    }
    return out_of_patience;
  }

  // The recorder reads only a checkpoint's index.
  void Checkpoint(int64_t step) {
    const std::string folder = CheckpointPath(path_, step);
    const Index index{
        config_, manifest_, {{.step = step}}, directory_->runs(), recorder_->NameBest(step)};
    fs::create_directories(folder);
    ASSERT_TRUE(WriteFileAtomically(folder + "/checkpoint.json", IndexJson(index), false).ok());
    ASSERT_TRUE(WriteChecksums(folder).ok());
  }

  std::vector<float> Best() {
    const Payload payload = recorder_->ReadBest(0, 3).value();
    return {payload.As<float>().begin(), payload.As<float>().end()};
  }

  std::string path_ =
      testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name();
  double threshold_ = 0;
  Config config_;
  Manifest manifest_;
  Console console_{LineFile::Open("/dev/null").value()};
  std::optional<RunDirectory> directory_;
  std::optional<RunRecorder> recorder_;
};

// Counts as transformers' EarlyStoppingCallback does, for scores of which lower is better.
int64_t EvaluationsWithoutGain(const std::vector<double>& scores, double threshold) {
  int64_t count = 0;
  for (double best = INFINITY; const double score : scores) {
    count = best - score > threshold ? 0 : count + 1;
    best = std::min(best, score);
  }
  return count;
}

// A step that is made again may score otherwise, as it does in a job that is not deterministic.
TEST_F(RunRecorderTest, TheBestAndPatienceFollowTheEvaluationsThatStandThroughAnyFailures) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    threshold_ = seed < 6 ? 0 : 4;
    std::mt19937 random(seed);
    path_ += "x";
    ASSERT_EQ(Restart(0), absl::OkStatus());
    std::vector<double> scores;  // The scores of steps 1 and on.
    std::vector<int64_t> checkpoints = {0};
    for (int64_t step = 1; step <= 12; ++step) {
      const bool saves_first = random() % 4 == 0;
      if (saves_first) Checkpoint(checkpoints.emplace_back(step));
      scores.push_back(static_cast<double>(random() % 20) - static_cast<double>(step));
      for (bool again = true; again && step > 0;) {
        const int64_t best = std::ranges::min_element(scores) - scores.begin() + 1;
        ASSERT_EQ(Evaluate(step, scores.back()), EvaluationsWithoutGain(scores, threshold_) >= 3)
            << step;
        ASSERT_EQ(Best()[0], best) << step;
        again = random() % 5 == 0;
        if (!again) break;
        // The job goes on from its servers' copies, its last checkpoint, or the one before that.
        const auto depth = random() % 3;
        if (depth == 2 && checkpoints.size() > 1) {
          fs::remove_all(CheckpointPath(path_, checkpoints.back()));
          checkpoints.pop_back();
        }
        if (depth > 0) scores.resize(step = checkpoints.back());
        ASSERT_EQ(random() % 2 == 0 ? Restart(step) : recorder_->OnStart({.step = step}),
                  absl::OkStatus());
      }
    }
  }
}

TEST_F(RunRecorderTest, ASmallImprovementMakesTheBestModelButDoesNotRenewPatience) {
  threshold_ = 1;
  ASSERT_EQ(Restart(0), absl::OkStatus());
  for (int64_t step = 1; step <= 4; ++step) {
    EXPECT_EQ(Evaluate(step, -static_cast<double>(step)), step == 4);
  }
  EXPECT_EQ(Best()[0], 4);
}

TEST_F(RunRecorderTest, AnAdapterIsKeptResumedAndExportedUnderItsOwnName) {
  manifest_.weights_file = "adapter_model.safetensors";
  manifest_.export_files = {{"adapter_config.json", "{}"}};
  ASSERT_EQ(Restart(0), absl::OkStatus());
  Evaluate(1, 9);
  Checkpoint(2);
  ASSERT_EQ(Restart(2), absl::OkStatus());
  EXPECT_EQ(Best()[0], 1);
  ASSERT_EQ(recorder_->OnFinished({.step = 2}, Ending::Cause::kPlan), absl::OkStatus());
  EXPECT_THAT(ListFolder(path_ + "/model").value(),
              testing::UnorderedElementsAre("adapter_config.json", "adapter_model.safetensors"));
  EXPECT_EQ(ReadFile(path_ + "/model/adapter_model.safetensors", 1 << 20).value(),
            ReadFile(path_ + "/best/step-1/adapter_model.safetensors", 1 << 20).value());
}

TEST_F(RunRecorderTest, LoggedMeansAreWrittenOnceAndAnEvaluationByRowsGivesMeans) {
  manifest_.traits.evaluates_by_rows = true;
  ASSERT_EQ(Restart(0), absl::OkStatus());
  const auto log = [this](int64_t step, const Means& means) {
    recorder_->OnStep({.commit = {{.step = step}, /*apply=*/true}, .loss = 7, .logged = means});
  };
  log(1, {{"a \"%s\"\n\xff", {1, 4}}, {"empty", {1, 0}}, {"nan", {NAN, 1}}, {"loss", {1, 1}}});
  log(2, {{"undone", {1, 1}}});
  ASSERT_EQ(Restart(1), absl::OkStatus());
  log(2, {{"again", {1, 2}}});
  recorder_->OnEvaluation(2, {}, {.means = {{"wer", {3, 4}}, {"empty", {}}}});

  const auto lines_of = [this](const char* file) {
    std::vector<nlohmann::json> lines;
    const auto add = [&lines](std::string_view line) {
      lines.push_back(nlohmann::json::parse(line));
    };
    EXPECT_EQ(LineFile::Open(path_ + file).value().ForEachLine(add), absl::OkStatus());
    return lines;
  };
  const std::vector<nlohmann::json> steps = lines_of("/metrics.jsonl");
  ASSERT_EQ(steps.size(), 2U);
  EXPECT_EQ(steps[0].at(R"(a "%s"\n\xff)"), 0.25);
  EXPECT_EQ(steps[0].at("loss"), 7);
  EXPECT_TRUE(steps[0].at("nan").is_null());
  EXPECT_FALSE(steps[0].contains("empty") || steps[1].contains("undone"));
  EXPECT_EQ(steps[1].at("again"), 0.5);
  const nlohmann::json evaluation = lines_of("/evaluations.jsonl").at(0);
  EXPECT_EQ(evaluation.at("wer"), 0.75);
  EXPECT_TRUE(evaluation.at("empty").is_null());
  EXPECT_THAT(ReadFile(path_ + "/tensorboard/events.out.tfevents.000002", 1 << 20).value(),
              testing::AllOf(HasSubstr("train/again"), testing::Not(HasSubstr("undone"))));
}

TEST_F(RunRecorderTest, OnlyModelsThatAreTheBestOrNamedByACheckpointAreKept) {
  ASSERT_EQ(Restart(0), absl::OkStatus());
  for (int64_t step = 1; step <= 5; ++step) {
    if (step == 3) Checkpoint(step);
    Evaluate(step, -static_cast<double>(step));
  }
  EXPECT_THAT(ListFolder(path_ + "/best").value(), ElementsAre("step-2", "step-5"));
  EXPECT_THAT(Best(), ElementsAre(5, 5.5, -5));
  EXPECT_THAT(recorder_->ReadBest(1, 2)->As<float>(), ElementsAre(5.5, -5));
}

TEST_F(RunRecorderTest, ABestModelThatNoCheckpointNamesYetIsMissedToo) {
  ASSERT_EQ(Restart(0), absl::OkStatus());
  Evaluate(1, 9);
  Checkpoint(2);
  Evaluate(2, 9);
  Evaluate(3, 1);
  fs::remove_all(path_ + "/best/step-3");
  EXPECT_THAT(Restart(4).message(), HasSubstr("best model, of step 3, is lost"));
  ASSERT_EQ(Restart(4, {"train.best_metric"}), absl::OkStatus());
  EXPECT_EQ(Best()[0], 1);
}

TEST_F(RunRecorderTest, DamageDuringTheRunIsNotExported) {
  ASSERT_EQ(Restart(0), absl::OkStatus());
  Evaluate(1, 9);
  const std::string weights = path_ + "/best/step-1/model.safetensors";
  std::string bytes = ReadFile(weights, 1 << 20).value();
  bytes.back() ^= 1;
  ASSERT_TRUE(WriteFileAtomically(weights, bytes).ok());
  EXPECT_THAT(recorder_->OnFinished({.step = 1}, Ending::Cause::kPlan).message(),
              HasSubstr("its checksum does not match"));
  EXPECT_FALSE(PathExists(path_ + "/model"));
}

TEST_F(RunRecorderTest, AMetricThatWasNeverANumberIsAnError) {
  ASSERT_EQ(Restart(0), absl::OkStatus());
  for (int64_t step = 1; step <= 3; ++step) EXPECT_EQ(Evaluate(step, NAN), step == 3);
  EXPECT_FALSE(recorder_->WantsWeights(/*last=*/true));
  EXPECT_THAT(recorder_->OnFinished({.step = 3}, Ending::Cause::kPatience).message(),
              HasSubstr("was never a number"));
}

TEST_F(RunRecorderTest, AnEarlyEndStandsUnlessTheLengthChanges) {
  ASSERT_EQ(Restart(0), absl::OkStatus());
  Checkpoint(1);
  Evaluate(1, 9);
  ASSERT_EQ(recorder_->OnFinished({.step = 1, .updates = 1}, Ending::Cause::kCommand),
            absl::OkStatus());
  const std::string summary = ReadFile(path_ + "/summary.json", 1 << 20).value();
  EXPECT_THAT(summary, HasSubstr(R"("ended_by": "command")"));

  // The script has been edited, and scores better.
  ASSERT_EQ(Restart(1, {"train.max_steps"}), absl::OkStatus());
  EXPECT_EQ(directory_->earlier_ending().value().cause, Ending::Cause::kCommand);
  Evaluate(1, 2);
  ASSERT_EQ(recorder_->OnFinished({.step = 1, .updates = 1}, Ending::Cause::kCommand),
            absl::OkStatus());
  EXPECT_EQ(ReadFile(path_ + "/summary.json", 1 << 20).value(), summary);
  EXPECT_EQ(Best()[0], 1);

  recorder_.reset();
  directory_.reset();
  config_.train.max_steps = 40;
  EXPECT_FALSE(RunDirectory::Claim(config_, {"train.max_steps"})->earlier_ending());
}

// Each limit lets a call get a little further before it fails.
TEST_F(RunRecorderTest, EveryCallThatLacksRoomOrDescriptorsMayBeRepeated) {
  std::signal(SIGXFSZ, SIG_IGN);
  for (const auto resource : {RLIMIT_FSIZE, RLIMIT_NOFILE}) {
    path_ += "x";
    ASSERT_EQ(Restart(0), absl::OkStatus());
    const auto repeat = [resource](const auto& call) {
      rlimit usual;
      getrlimit(resource, &usual);
      for (rlimit limit = {0, usual.rlim_max};;
           limit.rlim_cur += resource == RLIMIT_FSIZE ? 99 : 1) {
        setrlimit(resource, &limit);
        const absl::Status status = call();
        setrlimit(resource, &usual);
        if (absl::IsResourceExhausted(status)) continue;
        EXPECT_EQ(status, absl::OkStatus());
        EXPECT_GT(limit.rlim_cur, 0U);
        return;
      }
    };
    Score(1, 9);
    repeat([&] { return SendWeights(1); });
    Checkpoint(2);
    if (resource == RLIMIT_NOFILE) repeat([&] { return recorder_->OnStart({.step = 2}); });
    repeat([&] { return recorder_->OnFinished({.step = 2}, Ending::Cause::kPlan); });
    EXPECT_THAT(ListFolder(path_ + "/best").value(), ElementsAre("step-1"));
    EXPECT_THAT(ListFolder(path_ + "/model").value(), ElementsAre("model.safetensors"));
    EXPECT_EQ(ReadFile(path_ + "/model/model.safetensors", 1 << 20).value(),
              ReadFile(path_ + "/best/step-1/model.safetensors", 1 << 20).value());
  }
}

TEST(LineFile, DropsAndVisitsLinesOfAnyLength) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    LineFile file = LineFile::Open(absl::StrCat(testing::TempDir(), "lines", trial)).value();
    const size_t kept = random() % 9;
    std::vector<std::string> lines;
    for (size_t i = 0; i < 8; ++i) {
      lines.push_back((i < kept ? "+" : "-") + std::string(random() % (2 << random() % 18), 'x'));
      ASSERT_TRUE(file.Append(lines.back() + "\n").ok());
    }
    ASSERT_TRUE(file.Append("+half").ok());
    ASSERT_TRUE(file.DropFromEnd([](std::string_view line) { return line[0] != '-'; }).ok());
    std::vector<std::string> left;
    ASSERT_TRUE(file.ForEachLine([&left](std::string_view line) { left.emplace_back(line); }).ok());
    lines.resize(kept);
    EXPECT_TRUE(left == lines) << trial;
  }
}

}  // namespace
}  // namespace shoal::ps
