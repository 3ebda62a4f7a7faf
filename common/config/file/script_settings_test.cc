#include "common/config/file/script_settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/config/file/config_file.h"

namespace shoal {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

Config ScriptJob(std::string_view settings, const std::vector<std::string>& overrides = {}) {
  const absl::StatusOr<Config> config = ParseScriptConfig(settings, overrides, "/runs/default");
  EXPECT_TRUE(config.ok()) << config.status();
  return config.value_or(Config());
}

Config FileJob(std::string_view yaml) {
  const absl::StatusOr<Config> config =
      ParseConfig(absl::StrCat("output_dir: /run\nmodel: {type: external}\n", yaml), "job.yaml");
  EXPECT_TRUE(config.ok()) << config.status();
  return config.value_or(Config());
}

// A worker gets the job's YAML and its origins.
Config AsWorkerSees(const Config& job) {
  Config config = ParseConfig(ConfigYaml(job), "the coordinator's config").value_or(Config());
  config.origins = job.origins;
  return config;
}

std::string Conflict(const Config& job, std::string_view settings) {
  return std::string(CheckScriptSettings(AsWorkerSees(job), settings).message());
}

std::string Refusal(std::string_view settings, const std::vector<std::string>& overrides = {}) {
  const absl::Status status = ParseScriptConfig(settings, overrides, "/runs/default").status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return std::string(status.message());
}

TEST(ScriptConfig, ImpliesTheTypeAndTheFolder) {
  const Config config = ScriptJob(R"({"optimizer": {"lr": 1e-05}, "train.epochs": 2})");
  EXPECT_TRUE(config.model.is_external());
  EXPECT_EQ(config.output_dir, "/runs/default");
  EXPECT_FALSE(config.origins.contains("output_dir"));
  EXPECT_EQ(config.optimizer.lr, 1e-5);
  EXPECT_EQ(config.train.epochs, 2);
  EXPECT_TRUE(ScriptJob(R"({"model": {"type": "external"}})").model.is_external());
  EXPECT_EQ(ScriptJob(R"({"output_dir": "/a: b #é"})").output_dir, "/a: b #é");
}

TEST(ScriptConfig, OverridesOutrankTheScript) {
  const std::string settings = R"({"output_dir": "/own", "optimizer": {"lr": 0.1}, "seed": 4})";
  const Config config = ScriptJob(settings, {"optimizer.lr=0.2", "output_dir=/other"});
  EXPECT_EQ(config.optimizer.lr, 0.2);
  EXPECT_EQ(config.seed, 4);
  EXPECT_EQ(config.output_dir, "/other");
  EXPECT_EQ(ScriptJob(settings, {"output_dir="}).output_dir, "/runs/default");
}

TEST(ScriptConfig, ErrorsNameTheKeyAndItsPlace) {
  EXPECT_THAT(Refusal(R"({"learning_rate": 1})"),
              AllOf(StartsWith("the script's config"), HasSubstr("nearest is optimizer.lr")));
  EXPECT_THAT(Refusal(R"({"optimizer": {"lr": -1}})"),
              AllOf(StartsWith("the script's config"), HasSubstr(": optimizer.lr: expected")));
  EXPECT_THAT(Refusal(R"({"model": {"type": "bert"}})"), HasSubstr("model.type is bert"));
  EXPECT_THAT(Refusal(R"({"model": {"config": {"a": 1}}})"), HasSubstr("model.config.a"));
  EXPECT_THAT(Refusal(R"({"train": {"loss_scale": 2}})"), HasSubstr("has no effect"));
  EXPECT_THAT(Refusal("{}", {"seed=x"}), StartsWith("command line: seed"));
}

TEST(ScriptConfig, OverridesAloneNeedNotFitTogether) {
  const absl::StatusOr<Config> config = ParseOverridesAlone({"train.patience=2"});
  ASSERT_TRUE(config.ok());
  EXPECT_EQ(config->train.patience, 2);
  EXPECT_FALSE(ParseOverridesAlone({"train.patience=soon"}).ok());
  EXPECT_FALSE(ParseOverridesAlone({"patience=2"}).ok());
}

TEST(CheckScriptSettings, RefusesWhatTheJobHasOnlyByDefault) {
  const std::string settings = R"({"optimizer": {"lr": 0.25}, "seed": 3})";
  EXPECT_THAT(Conflict(FileJob("seed: 1"), settings),
              AllOf(StartsWith("optimizer.lr is 0.25 in the script's config"),
                    HasSubstr("by default"), HasSubstr("shoal run"), Not(HasSubstr("seed"))));
  EXPECT_EQ(Conflict(FileJob("seed: 1\noptimizer: {lr: 0.5}"), settings), "");
}

TEST(CheckScriptSettings, RefusesAnotherScriptsSettings) {
  const Config job = ScriptJob(R"({"seed": 3})");
  EXPECT_THAT(Conflict(job, R"({"seed": 4})"), HasSubstr("but 3 in the job, from the script"));
  EXPECT_THAT(Conflict(job, "{}"), StartsWith("seed is 0"));
  EXPECT_THAT(Conflict(job, R"({"sead": 3})"), HasSubstr("the nearest is seed"));
}

TEST(CheckScriptSettings, AllowsAnotherPlaceOrCluster) {
  EXPECT_EQ(Conflict(FileJob(""), R"({"output_dir": "/else", "cluster": {"workers": 3},
                                      "checkpoint": {"keep": 9}, "train": {"precision": "fp32"}})"),
            "");
  EXPECT_THAT(Conflict(FileJob(""), R"({"train": {"precision": "bf16"}})"),
              StartsWith("train.precision is bf16"));
}

TEST(CheckScriptSettings, AcceptsTheScriptOfAnyJobThatItBegan) {
  constexpr std::array kFields = {
      R"("seed": 7)",
      R"("train.global_batch_size": 12)",
      R"("train.micro_batch_size": "auto")",
      R"("train.max_steps": 9)",
      R"("train.precision": "auto")",
      R"("train.best_metric": "f1", "train.best_is": "higher", "train.eval_every_steps": 2)",
      R"("optimizer.schedule": "cosine", "optimizer.lr_end": 1e-06)",
      R"("optimizer.betas": [0.8, 0.9])",
      R"("optimizer.groups": [{"match": "a.*", "clamp": [0, "inf"]}])",
      R"("cluster.wire": "auto")"};
  constexpr std::array kOverrides = {"seed=",
                                     "train.global_batch_size=64",
                                     "train.max_steps=",
                                     "train.eval_every_steps=",
                                     "train.best_metric=loss",
                                     "optimizer.schedule=constant",
                                     "optimizer.type=sgd",
                                     "cluster.workers=3"};
  std::mt19937 random(17);
  for (int round = 0; round < 200; ++round) {
    std::vector<std::string> fields;
    std::vector<std::string> overrides;
    for (const char* field : kFields) {
      if (random() % 2 == 0) fields.emplace_back(field);
    }
    for (const char* text : kOverrides) {
      if (random() % 3 == 0) overrides.emplace_back(text);
    }
    const std::string settings = absl::StrCat("{", absl::StrJoin(fields, ", "), "}");
    SCOPED_TRACE(absl::StrCat(settings, " ", absl::StrJoin(overrides, " ")));
    Config job = ScriptJob(settings, overrides);
    job.cluster.wire = WireFormat::kFp32;  // The first server chooses it.
    EXPECT_EQ(Conflict(job, settings), "");
    fields.emplace_back(R"("optimizer.clip_norm": 77)");
    EXPECT_THAT(Conflict(job, absl::StrCat("{", absl::StrJoin(fields, ", "), "}")),
                StartsWith("optimizer.clip_norm is 77"));
  }
}

}  // namespace
}  // namespace shoal
