#include "worker/tasks/text/spec/text_spec.h"

#include <utility>

#include "common/config/file/keys.h"
#include "common/scoring/metrics.h"

namespace shoal::text {
namespace {

Retrieval OverClassesSeen(const Scores& scores) {
  return MacroAverage(scores, std::ssize(scores.classes));
}

// With two classes only the positive one counts; with more, each counts alike.
Retrieval Headline(const Scores& scores) {
  if (scores.positive_class.empty()) return OverClassesSeen(scores);
  const auto positive = scores.classes.find(scores.positive_class);
  return positive == scores.classes.end() ? Retrieval() : RetrievalOf(positive->second);
}

double MicroF1(const Scores& scores) { return MicroAverage(scores).f1; }

// Completes `spec` with what all tasks on tables have.
const TaskSpec* NewTableTask(TaskSpec spec) {
  spec.formats = {"tsv", "csv", "jsonl", "parquet", "arrow"};
  spec.data_kind = "table";
  spec.shared_keys.insert(spec.shared_keys.end(),
                          {"data.max_length", "data.encoding", "data.text", "data.label", "data.id",
                           "data.skip_lines", "data.delimiter", "data.header", "data.quoting"});
  return new TaskSpec(std::move(spec));
}

}  // namespace

const TaskSpec& ClassificationSpec() {
  static const auto* const spec = NewTableTask({
      .name = "classification",
      .shared_keys = {"data.labels", "data.first_label", "train.label_smoothing",
                      "train.class_weights"},
      .metrics = {{"accuracy"},
                  {"f1", [](const Scores& s) { return Headline(s).f1; }},
                  {"macro_f1", [](const Scores& s) { return OverClassesSeen(s).f1; }},
                  {"matthews", Matthews},
                  {"precision", [](const Scores& s) { return Headline(s).precision; }},
                  {"recall", [](const Scores& s) { return Headline(s).recall; }},
                  {"micro_f1", MicroF1}},
  });
  return *spec;
}

const TaskSpec& MultiLabelSpec() {
  static const auto* const spec = NewTableTask({
      .name = "multi_label",
      .label = LabelKind::kList,
      .shared_keys = {"data.labels", "data.first_label", "data.label_separator"},
      .own_keys = {TaskKey("data.threshold", &Settings::threshold, KeyEffect::kScores,
                           config_value::Number(0, 1))},
      .conditions = {{{"data.label_separator"},
                      "data.label",
                      "one column of lists in data.label",
                      [](const Config& c) { return c.data.label.size() == 1; }}},
      .metrics = {{"micro_f1", MicroF1},
                  {"macro_f1", [](const Scores& s) { return MacroAverage(s, s.class_count).f1; }},
                  {"accuracy"},
                  {"precision", [](const Scores& s) { return MicroAverage(s).precision; }},
                  {"recall", [](const Scores& s) { return MicroAverage(s).recall; }},
                  {"f1", MicroF1}},
  });
  return *spec;
}

const TaskSpec& RegressionSpec() {
  static const auto* const spec = NewTableTask({
      .name = "regression",
      .label = LabelKind::kValue,
      .shared_keys = {"data.decimal"},
      .metrics = {{"pearson", PearsonCorrelation}, {"spearman", SpearmanCorrelation}},
  });
  return *spec;
}

}  // namespace shoal::text
