// Tests of the keys that depend on others, and of the configs that runs have stored.

#include "common/config/file/key_effects.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/config/file/config_file.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::string_view kBuiltIn = "output_dir: /out\ndata: {train: /t, eval: /e}\n";
constexpr std::string_view kScript = "output_dir: /out\nmodel: {type: external}\n";

// `overrides` are separated by spaces.
absl::StatusOr<Config> Job(std::string_view overrides, std::string_view yaml = kBuiltIn) {
  return ParseConfig(yaml, "job.yaml", absl::StrSplit(overrides, ' ', absl::SkipEmpty()));
}

std::string Refusal(std::string_view overrides, std::string_view yaml = kBuiltIn) {
  return std::string(Job(overrides, yaml).status().message());
}

std::vector<std::string> ChangedKeys(const Config& before, const Config& after) {
  std::vector<std::string> keys;
  for (const auto& difference : ResultDifferences(before, WithResolvedKeysOf(before, after))) {
    keys.push_back(difference.key);
  }
  return keys;
}

TEST(KeyEffects, EachKeyWorksOrIsRefused) {
  struct Case {
    std::string_view setting;
    std::string_view idle_with;
    std::string_view works_with;
  };
  constexpr std::string_view kImages = "model.type=convnet";
  constexpr std::string_view kAnswers = "task=question_answering";
  constexpr std::string_view kCorpus = "task=pretraining";
  constexpr std::string_view kDecay =
      "optimizer.schedule=warmup_stable_decay optimizer.decay_steps=5";
  constexpr std::string_view kLinearDecay =
      "optimizer.schedule=warmup_stable_decay optimizer.decay_steps=5 optimizer.decay_type=linear";
  const std::vector<Case> cases = {
      {"model.revision=v1", "model.pretrained=/folder", "model.pretrained=owner/name"},
      {"model.lowercase=true", kImages, ""},
      {"model.dropout=0.2", kImages, "model.type=resnet50"},
      {"model.batch_norm_momentum=0.5", kImages, "model.type=resnet50"},
      {"data.max_length=64", kImages, kCorpus},
      {"data.encoding=koi8-r", kImages, kCorpus},
      {"data.text=a", kImages, kCorpus},
      {"data.label=a", kImages, ""},
      {"data.id=a", kCorpus, ""},
      {"data.labels=[a,b]", kAnswers, kImages},
      {"data.labels=/classes.txt", "task=regression", ""},
      {"data.first_label=1", kCorpus, ""},
      {"data.skip_lines=1", kCorpus, "task=token_classification"},
      {"data.delimiter=comma", "data.format=jsonl", ""},
      {"data.header=true", "task=token_classification", ""},
      {"data.quoting=csv", kAnswers, ""},
      {"data.decimal=comma", "", "task=regression"},
      {"data.label_separator=;", "task=multi_label data.label=[a,b]", "task=multi_label"},
      {"data.threshold=0.3", "", "task=multi_label"},
      {"data.doc_stride=3", "", kAnswers},
      {"data.max_question_length=3", "", kAnswers},
      {"data.max_answer_length=3", "", kAnswers},
      {"data.allow_no_answer=true", "", kAnswers},
      {"data.no_answer_threshold=1", "task=question_answering data.allow_no_answer=no", kAnswers},
      {"data.mask_probability=0.3", "", kCorpus},
      {"data.next_sentence=true", "", kCorpus},
      {"data.image_size=8", "", kImages},
      {"data.center_fraction=0.5", "", kImages},
      {"data.interpolation=bicubic", "", kImages},
      {"data.mean=0.5", "", kImages},
      {"data.std=0.5", "", kImages},
      {"data.crop=shifted", "", kImages},
      {"data.min_crop_area=0.5", kImages, "model.type=convnet data.crop=resized"},
      {"data.flip=true", "", kImages},
      {"data.skip_broken_images=true", "", kImages},
      {"train.label_smoothing=0.1", kCorpus, ""},
      {"train.class_weights=balanced", "task=multi_label", kImages},
      {"train.class_weights=balanced", "task=regression", "task=token_classification"},
      {"train.best_is=lower", "", "train.best_metric=loss"},
      {"train.loss_scale=8", "train.precision=bf16", ""},
      {"train.loss_scale_growth_steps=8", "train.precision=fp32", "train.precision=fp16"},
      {"optimizer.betas=[0.5,0.5]", "optimizer.type=sgd", "optimizer.type=lamb"},
      {"optimizer.eps=0.1", "optimizer.type=sgd", ""},
      {"optimizer.bias_correction=false", "optimizer.type=sgd", ""},
      {"optimizer.momentum=0.9", "", "optimizer.type=sgd"},
      {"optimizer.nesterov=true", "", "optimizer.type=sgd optimizer.momentum=0.9"},
      {"optimizer.power=2", "optimizer.schedule=cosine", "optimizer.schedule=polynomial"},
      {"optimizer.lr_end=1e-6", "", "optimizer.schedule=cosine"},
      {"optimizer.lr_end=1e-6", "optimizer.schedule=inverse_sqrt", kDecay},
      {"optimizer.cycles=1", "", "optimizer.schedule=cosine"},
      {"optimizer.cycles=1", kLinearDecay, kDecay},
      {"optimizer.timescale=5", kDecay, "optimizer.schedule=inverse_sqrt"},
      {"optimizer.decay_steps=5", "", "optimizer.schedule=warmup_stable_decay"},
      {"optimizer.stable_steps=5", "", kDecay},
      {"optimizer.warmup_type=1-sqrt", "", kDecay},
      {"optimizer.decay_type=linear", "", kDecay},
      {"train.patience_threshold=0.1", "train.best_metric=loss",
       "train.best_metric=loss train.patience=2"},
      {"cluster.max_staleness=2", "", "cluster.mode=async"},
      {"cluster.scale_lr_by_staleness=true", "", "cluster.mode=async"},
  };
  for (const auto& [setting, idle_with, works_with] : cases) {
    const std::string_view key = setting.substr(0, setting.find('='));
    const absl::Status refusal = Job(absl::StrCat(setting, " ", idle_with)).status();
    EXPECT_THAT(refusal.message(), HasSubstr(absl::StrCat(key, " has no effect with")));
    EXPECT_EQ(RefusedIdleKey(refusal), key);
    const absl::StatusOr<Config> working = Job(absl::StrCat(setting, " ", works_with));
    ASSERT_TRUE(working.ok()) << working.status();
    EXPECT_FALSE(IsIdle(*working, key)) << key;
    EXPECT_EQ(Refusal("", ConfigYaml(*working)), "");
  }
  EXPECT_EQ(Refusal("", absl::StrCat(kBuiltIn, "optimizer: {power: 2}")),
            "job.yaml:3: optimizer.power has no effect with optimizer.schedule linear; it needs "
            "optimizer.schedule polynomial, or else remove it");
  EXPECT_THAT(Refusal("optimizer.schedule=cosine optimizer.lr_end=1"), HasSubstr("is above"));
  EXPECT_THAT(Refusal("optimizer.schedule=warmup_stable_decay"),
              HasSubstr("needs optimizer.decay_steps"));
}

TEST(KeyEffects, HarmlessValuesAndKeysOfSpeedAreAccepted) {
  EXPECT_EQ(Refusal("optimizer.lr_end=0 optimizer.power=1 data.flip=false"), "");
  EXPECT_EQ(Refusal("model.type=convnet model.dropout=0 train.recompute_activations=true"), "");
  EXPECT_EQ(Refusal("trace.first_step=9 checkpoint.every_steps=1 checkpoint.every_seconds=9"), "");
  Config resolved = Job("train.loss_scale=8").value();
  resolved.train.precision = Precision::kBf16;
  EXPECT_EQ(Refusal("", ConfigYaml(resolved)), "");
}

TEST(KeyEffects, AnOverrideThatReplacesAChoicePutsItsSettingsAside) {
  const std::string yaml = absl::StrCat(kBuiltIn, "optimizer: {schedule: polynomial, power: 2}");
  const Config constant = Job("optimizer.schedule=constant", yaml).value();
  EXPECT_EQ(constant.optimizer.power, 1);
  EXPECT_THAT(ChangedKeys(Job("", yaml).value(), constant), ElementsAre("optimizer.schedule"));
  EXPECT_THAT(Refusal("optimizer.schedule=constant optimizer.power=3", yaml), HasSubstr("effect"));
}

TEST(BestMetric, HasAKnownDirectionOrNeedsOne) {
  for (const std::string name : {"loss", "val_loss", "masked_lm_loss"}) {
    EXPECT_EQ(Job("train.best_metric=" + name, kScript).value().train.best_is, Direction::kLower);
  }
  for (const std::string name : {"accuracy", "f1", "matthews", "top5_accuracy", "spearman",
                                 "exact_match", "next_sentence_accuracy"}) {
    EXPECT_EQ(Job("train.best_metric=" + name, kScript).value().train.best_is, Direction::kHigher);
  }
  for (const std::string name : {"perplexity", "rmse", "wer", "bleu", "loss_mean"}) {
    EXPECT_THAT(Refusal("train.best_metric=" + name, kScript), HasSubstr("set train.best_is"));
  }
  EXPECT_EQ(Job("train.best_metric=wer train.best_is=lower", kScript).value().train.best_is,
            Direction::kLower);
  EXPECT_THAT(Refusal("train.best_metric=f1 train.best_is=lower"), HasSubstr("a higher \"f1\""));
  EXPECT_THAT(Refusal("train.patience=2"), HasSubstr("train.patience needs train.best_metric"));
}

TEST(BestMetric, AnotherMetricDoesNotInheritTheDirectionThatARunResolved) {
  const Config run = Job("train.best_metric=accuracy", kScript).value();
  const std::string yaml = ConfigYaml(run);
  const Config by_loss = Job("train.best_metric=loss", yaml).value();
  EXPECT_EQ(by_loss.train.best_is, Direction::kLower);
  EXPECT_THAT(ChangedKeys(run, by_loss), ElementsAre("train.best_metric"));
  EXPECT_THAT(Refusal("train.best_metric=perplexity", yaml), HasSubstr("set train.best_is"));
  EXPECT_EQ(Job("train.best_metric=", yaml).value().train.best_is, std::nullopt);
}

TEST(BestMetric, MakesTheEvaluationPartOfTheJob) {
  const auto changed = [](const std::string& job) {
    const std::string other = " train.eval_every_steps=7 data.eval=/other data.threshold=0.1";
    return ChangedKeys(Job(job).value(), Job(job + other).value());
  };
  EXPECT_THAT(changed("task=multi_label"), IsEmpty());
  EXPECT_THAT(changed("task=multi_label train.best_metric=f1"),
              ElementsAre("data.eval", "train.eval_every_steps"));
  EXPECT_THAT(changed("task=multi_label train.best_metric=f1 train.patience=2"),
              ElementsAre("data.eval", "data.threshold", "train.eval_every_steps"));
}

// An excerpt of what release 0.2.0 stored for a job with four keys that had no effect.
constexpr std::string_view kStoredEarlier = R"(# The config that Shoal resolved for this run.
output_dir: "/out"
model:
  config: {"tie_word_embeddings": false}
data:
  train: "/t"
  eval: "/e"
  threshold: 0.3
optimizer:
  schedule: cosine
  power: 2
  lr_end: 1.0e-06
)";

TEST(StoredConfig, OfTheEarlierReleaseKeepsItsMeaningOverSeveralResumes) {
  Config run = ParseStoredConfig(kStoredEarlier, ".job.json").value();
  const Config with_floor = Job("optimizer.schedule=cosine optimizer.lr_end=1e-6").value();
  for (const Config& resumed : {Job("optimizer.schedule=cosine").value(), with_floor, with_floor,
                                ParseConfig(kStoredEarlier, "/out/config.yaml").value()}) {
    EXPECT_THAT(ChangedKeys(run, resumed), IsEmpty());
    run = ParseStoredConfig(ConfigYaml(WithResolvedKeysOf(run, resumed)), ".job.json").value();
    EXPECT_EQ(run.optimizer.lr_end, std::nullopt);
  }
  EXPECT_THAT(ChangedKeys(run, Job("optimizer.schedule=cosine optimizer.lr_end=2e-6").value()),
              ElementsAre("optimizer.lr_end"));
  EXPECT_TRUE(ParseConfig(kStoredEarlier, "/out/config.yaml", {}, Purpose::kEvaluate).ok());
  EXPECT_THAT(Refusal("", kStoredEarlier), HasSubstr("data.threshold has no effect"));
  EXPECT_EQ(ParseStoredConfig(ConfigYaml(with_floor), "new").value().optimizer.lr_end, 1e-6);
}

TEST(StoredConfig, OfTheEarlierReleaseNamesNoColumnOfACorpus) {
  const std::string yaml = "output_dir: /out\ntask: pretraining\ndata: {train: /t, text: [a]}\n";
  EXPECT_THAT(ParseStoredConfig(yaml, ".job.json").value().data.text, IsEmpty());
  const std::string of_today = ConfigYaml(Job("", yaml).value());
  EXPECT_THAT(ParseStoredConfig(of_today, ".job.json").value().data.text, ElementsAre("a"));
}

TEST(StoredConfig, ListsTheDefaultFloorOfThePolynomialSchedule) {
  const std::string yaml =
      absl::StrCat(kBuiltIn, "optimizer: {schedule: polynomial, lr_end: 1.0e-07}");
  EXPECT_THAT(ChangedKeys(ParseStoredConfig(yaml, ".job.json").value(),
                          Job("optimizer.schedule=polynomial").value()),
              IsEmpty());
}

TEST(StoredConfig, WithAGuessedDirectionOpensButIsNotResumedWithoutOne) {
  const std::string yaml = absl::StrCat("# The config that Shoal resolved for this run.\n", kScript,
                                        "train: {best_metric: bleu}");
  const Config run = ParseStoredConfig(yaml, ".job.json").value();
  EXPECT_THAT(ParseConfig(yaml, "/out/config.yaml").status().message(), HasSubstr("train.best_is"));
  EXPECT_THAT(ChangedKeys(run, Job("train.best_is=higher", yaml).value()), IsEmpty());
  EXPECT_THAT(ChangedKeys(run, Job("train.best_is=lower", yaml).value()),
              ElementsAre("train.best_is"));
}

}  // namespace
}  // namespace shoal
