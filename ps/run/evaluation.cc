#include "ps/run/evaluation.h"

#include "absl/strings/str_format.h"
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

std::string Describe(const Config& config, const Manifest& manifest, const Evaluation& evaluation) {
  constexpr int kMostShown = 3;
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
