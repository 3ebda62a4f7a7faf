#include "ps/run/evaluation.h"

#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "common/base/text.h"
#include "common/scoring/metrics.h"

namespace shoal::ps {

Evaluation MakeEvaluation(const Config& config, const Manifest& manifest, const Tally& tally,
                          const Scores& scores) {
  if (manifest.traits.evaluates_by_callback) {
    Evaluation evaluation = Evaluation::object();
    for (const auto& [name, mean] : scores.means) {
      evaluation[Printable(name)] = manifest.traits.evaluates_by_rows ? mean.value() : mean.sum;
    }
    return evaluation;
  }
  Evaluation evaluation = {{"samples", manifest.eval_samples}, {"loss", tally.mean_loss()}};
  for (const auto& [name, value] : ComputeMetrics(config, scores)) evaluation[name] = value;
  return evaluation;
}

std::string EvaluationFileText(const Evaluation& evaluation, const ConfusionMatrix& confusion) {
  const std::string metrics = evaluation.dump(2);
  if (confusion.classes.empty()) return metrics + "\n";
  const size_t size = confusion.classes.size();
  std::vector rows(size, std::vector<int64_t>(size));
  for (const auto& [cell, count] : confusion.counts) rows[cell.first][cell.second] = count;
  // The library would give each number a line, where a reader wants a line for each row.
  const auto add_row = [](std::string* text, const std::vector<int64_t>& row) {
    absl::StrAppend(text, "      [", absl::StrJoin(row, ", "), "]");
  };
  const std::string names =
      Evaluation(confusion.classes).dump(-1, ' ', false, Evaluation::error_handler_t::replace);
  return absl::StrFormat(R"(%s,
  "confusion_matrix": {
    "rows": "actual",
    "columns": "predicted",
    "classes": %s,
    "counts": [
%s
    ]
  }
}
)",
                         absl::StripSuffix(metrics, "\n}"), names,
                         absl::StrJoin(rows, ",\n", add_row));
}

std::string Describe(const Config& config, const Manifest& manifest, const Evaluation& evaluation) {
  constexpr int kMostShown = 4;
  if (evaluation.empty()) return "no results";
  std::string line;
  if (manifest.traits.evaluates_by_callback) {
    for (const auto& [name, value] : evaluation.items()) {
      absl::StrAppendFormat(&line, "%s%s %.5g", line.empty() ? "" : ", ", name,
                            value.get<double>());
    }
    return line;
  }
  for (int rank = 0; const std::string& name : MetricNames(config)) {
    if (rank++ >= kMostShown && name != config.train.best_metric) continue;
    absl::StrAppendFormat(&line, "%s %.4f, ", name, evaluation[name].get<double>());
  }
  return absl::StrFormat("%sloss %#.4g, %s", line, evaluation["loss"].get<double>(),
                         Counted(evaluation["samples"].get<int64_t>(), "sample"));
}

}  // namespace shoal::ps
