#include "worker/tasks/table/task_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "common/config/file/config_file.h"
#include "common/config/file/keys.h"
#include "common/config/file/testing/parsing.h"
#include "common/scoring/metrics.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(TaskTable, SpecsNameOnlyKeysThatExistOnce) {
  for (const ConfigKey& key : ConfigKeys()) EXPECT_EQ(FindKey(key.name), &key) << key.name;
  for (const TaskSpec* task : RegisteredTasks()) {
    EXPECT_FALSE(task->data_kind.empty() || task->formats.empty()) << task->name;
    for (const ConfigKey& key : task->own_keys) EXPECT_TRUE(key.name.starts_with("data."));
    for (const auto key : task->shared_keys) EXPECT_NE(FindKey(key), nullptr) << key;
    for (const auto key : task->cut_keys) EXPECT_TRUE(task->Reads(absl::StrCat("data.", key)));
    for (const auto& [theirs, key] : task->foreign_names) EXPECT_TRUE(task->Reads(key)) << key;
    for (const KeyCondition& condition : task->conditions) {
      EXPECT_TRUE(task->Reads(condition.deciding_key));
      for (const auto key : condition.keys) EXPECT_TRUE(task->Reads(key)) << key;
    }
  }
}

TEST(TaskTable, TheKeysOfTasksEndTheDataSectionInTheirStoredOrder) {
  EXPECT_THAT(ConfigYaml(Parsed("")), HasSubstr(R"(
  shuffle: true
  threshold: 0.5
  doc_stride: 128
  max_question_length: 64
  max_answer_length: 30
  allow_no_answer:
  no_answer_threshold: 0
  mask_probability: 0.15
  next_sentence: false
  image_size:
  center_fraction:
  interpolation:
  mean: []
  std: []
  crop: center
  min_crop_area: 0.08
  flip: false
  skip_broken_images: false
train:
)"));
}

TEST(TaskTable, TheModelChoosesTheDefaultTaskAndThePlaceOfTop5) {
  EXPECT_EQ(Parsed("").task->name, "classification");
  EXPECT_EQ(Parsed("task: Regression").task->name, "regression");
  EXPECT_EQ(MetricNames(Parsed("model: {type: resnet50}")).at(1), "top5_accuracy");
  EXPECT_EQ(MetricNames(Parsed("model: {type: convnet}")).at(7), "top5_accuracy");
  EXPECT_THAT(Error("  img_size: 3"), HasSubstr("the nearest is data.image_size"));
}

TEST(ConfigFile, ReadsTheKeysOfTablesAndTasks) {
  const Config config = Parsed(R"(  label: [toxic, 2]
  id: key
  format: csv
  delimiter: semicolon
  skip_lines: 2
  encoding: UTF-16
  eval_fraction: 0.1
  threshold: 0.3
task: multi_label
model: {freeze: ["bert.embeddings.*"]}
train: {best_metric: macro_f1}
optimizer: {type: lamb}
)");
  EXPECT_THAT(config.data.label, ElementsAre("toxic", "2"));
  EXPECT_EQ(Parsed("  label_separator: ' '\ntask: multi_label").data.label_separator, " ");
  EXPECT_EQ(config.data.id, "key");
  EXPECT_EQ(config.data.format, "csv");
  EXPECT_EQ(config.data.delimiter, Delimiter::kSemicolon);
  EXPECT_EQ(Parsed("  decimal: comma\ntask: regression").data.decimal, DecimalMark::kComma);
  EXPECT_EQ(config.data.skip_lines, 2);
  EXPECT_EQ(config.data.encoding, "UTF-16");
  EXPECT_EQ(Parsed("  encoding: auto").data.encoding, "");
  EXPECT_EQ(config.data.eval_fraction, 0.1);
  EXPECT_EQ(config.task_settings.Of<text::Settings>().threshold, 0.3);
  EXPECT_EQ(Parsed("  allow_no_answer: true\ntask: question_answering")
                .task_settings.Of<answering::Settings>()
                .allow_no_answer,
            true);
  EXPECT_EQ(config.task, &text::MultiLabelSpec());
  EXPECT_THAT(config.model.freeze, ElementsAre("bert.embeddings.*"));
  EXPECT_EQ(config.optimizer.type, OptimizerType::kLamb);
  EXPECT_EQ(ConfigYaml(*ParseConfig(ConfigYaml(config), "copy")), ConfigYaml(config));
  EXPECT_EQ(Parsed("", {"data.eval_fraction=0"}).data.eval_fraction, std::nullopt);
}

TEST(ConfigFile, RefusesKeysThatDoNotGoTogether) {
  EXPECT_EQ(Error("  eval: /e\n  eval_fraction: 0.1\n"),
            "job.yaml:4: data.eval and job.yaml:5: data.eval_fraction are both set; leave one "
            "empty, as in data.eval=");
  EXPECT_THAT(Error("  label: [a, b]\n"), HasSubstr("several columns need task multi_label"));
  EXPECT_THAT(Error("  label: []\n"), HasSubstr("expected a column"));
  EXPECT_THAT(Error("  next_sentence: true\n"), HasSubstr("needs task pretraining"));
  EXPECT_THAT(Error("train: {best_metric: f1}"), HasSubstr("needs data.eval or"));
  EXPECT_THAT(Error("  eval: /e\ntrain: {best_metric: pearson}"),
              HasSubstr("\"pearson\" is not a metric of task classification: accuracy, f1"));
}

std::map<std::string, double> MetricsOf(const TaskSpec* task, const Scores& scores) {
  std::map<std::string, double> values;
  for (const auto& [name, value] : ComputeMetrics({.task = task}, scores)) values[name] = value;
  return values;
}

TEST(Metrics, OfTwoClassesAreThoseOfThePositiveOne) {
  // 3 true positives, 1 false positive, 2 false negatives, 4 true negatives.
  const Scores scores{{{"accuracy", {7, 10}}}, 2, {{"no", {5, 6, 4}}, {"yes", {5, 4, 3}}}, "yes"};
  auto metrics = MetricsOf(&text::ClassificationSpec(), scores);
  EXPECT_DOUBLE_EQ(metrics["accuracy"], 0.7);
  EXPECT_DOUBLE_EQ(metrics["precision"], 0.75);
  EXPECT_DOUBLE_EQ(metrics["recall"], 0.6);
  EXPECT_DOUBLE_EQ(metrics["f1"], 6.0 / 9);
  EXPECT_DOUBLE_EQ(metrics["macro_f1"], (6.0 / 9 + 8.0 / 11) / 2);
  EXPECT_NEAR(metrics["matthews"], (3 * 4 - 1 * 2) / std::sqrt(4 * 5 * 5 * 6), 1e-15);
}

TEST(Metrics, RanksShareTiesAndAConstantHasNoCorrelation) {
  auto metrics = MetricsOf(&text::RegressionSpec(), {.predicted = {1, 5, 5}, .actual = {1, 2, 30}});
  EXPECT_NEAR(metrics["spearman"], std::sqrt(0.75), 1e-15);
  metrics = MetricsOf(&text::RegressionSpec(), {.predicted = {2, 2}, .actual = {1, 3}});
  EXPECT_TRUE(std::isnan(metrics["pearson"]));
}

}  // namespace
}  // namespace shoal
