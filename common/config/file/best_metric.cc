#include "common/config/file/best_metric.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/keys.h"
#include "common/config/file/values.h"
#include "common/scoring/metrics.h"

namespace shoal {
namespace {

using config_value::Invalid;

absl::Status CheckMetricExists(const Config& config) {
  if (config.model.is_external()) return absl::OkStatus();  // The script names its metrics.
  const std::string& name = config.train.best_metric;
  std::vector<std::string> names = MetricNames(config);
  names.emplace_back("loss");
  if (std::ranges::count(names, name) > 0) return absl::OkStatus();
  return Invalid(config.Place("train.best_metric"), ": ", Quoted(name), " is not a metric of task ",
                 config.task->name, ": ", absl::StrJoin(names, ", "));
}

}  // namespace

std::optional<Direction> KnownDirection(std::string_view metric) {
  if (metric.ends_with("loss")) return Direction::kLower;
  for (const TaskSpec* task : RegisteredTasks()) {
    const auto found = std::ranges::find(task->metrics, metric, &MetricSpec::name);
    if (found != task->metrics.end()) return found->better;
  }
  return std::nullopt;
}

absl::Status CheckBestMetric(const Config& config) {
  const TrainConfig& train = config.train;
  if (train.best_metric.empty()) {
    if (!train.patience) return absl::OkStatus();
    return Invalid(config.Place("train.patience"),
                   " needs train.best_metric, such as loss, to tell whether the model got better");
  }
  RETURN_IF_ERROR(CheckMetricExists(config));
  if (!train.best_is) {
    return Invalid(config.Place("train.best_metric"), ": Shoal cannot know whether a lower or a ",
                   "higher ", Quoted(train.best_metric),
                   " is better; set train.best_is to lower or higher");
  }
  const std::optional<Direction> known = KnownDirection(train.best_metric);
  if (!known || known == train.best_is) return absl::OkStatus();
  const bool lower = known == Direction::kLower;
  return Invalid(config.Place("train.best_is"), " is ", lower ? "higher" : "lower", ", but a ",
                 lower ? "lower " : "higher ", Quoted(train.best_metric),
                 " is better; remove train.best_is",
                 config.model.is_external() ? ", or give the metric another name" : "");
}

bool DecidesBestModel(const Config& config, std::string_view key) {
  if (config.train.best_metric.empty()) return false;
  if (key == "train.eval_every_steps" || key == "data.eval") return true;
  return config.train.patience && FindKey(key)->effect == KeyEffect::kScores;
}

}  // namespace shoal
