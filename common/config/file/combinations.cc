#include "common/config/file/combinations.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/key_effects.h"
#include "common/config/file/keys.h"
#include "common/config/file/values.h"
#include "common/config/policy.h"
#include "common/scoring/metrics.h"

namespace shoal {
namespace {

using config_value::Invalid;

constexpr int64_t kScoringMicroBatchSize = 32;

// Fixed micro-batches give the same bits on any cluster, and frozen weights need no optimizer.
void AdaptToScoring(Config& config) {
  config.model.freeze = {"*"};
  config.optimizer = {};
  config.train = {
      .micro_batch_size = config.train.micro_batch_size.value_or(kScoringMicroBatchSize),
      .precision = config.train.precision,
      .deterministic = true};
  config.cluster.mode = Mode::kSync;
  config.cluster.max_staleness = ClusterConfig().max_staleness;
  config.cluster.scale_lr_by_staleness = false;
  config.cluster.wire = WireFormat::kFp32;
  config.cluster.shards_on = ShardsOn::kAuto;
  config.trace = {};
  if (config.purpose == Purpose::kPredict) config.data.eval_fraction.reset();
}

absl::Status CheckData(const Config& config, std::string_view source) {
  const DataConfig& data = config.data;
  if (data.train.empty() && (config.purpose == Purpose::kTrain || data.eval_fraction)) {
    return Invalid(Printable(source), ": data.train is not set");
  }
  if (data.eval_fraction && !data.eval.empty()) {
    return Invalid(config.Place("data.eval"), " and ", config.Place("data.eval_fraction"),
                   " are both set; leave one empty, as in data.eval=");
  }
  if (data.label.size() > 1 && config.task->label != LabelKind::kList) {
    return Invalid(config.Place("data.label"), ": several columns need ",
                   NameTasks([](const TaskSpec& task) { return task.label == LabelKind::kList; }));
  }
  if (data.eval_fraction || !data.eval.empty()) return absl::OkStatus();
  if (config.purpose == Purpose::kEvaluate) {
    return Invalid(Printable(source),
                   ": neither data.eval nor data.eval_fraction is set; add data.eval=FILE");
  }
  if (config.train.best_metric.empty()) return absl::OkStatus();
  return Invalid(config.Place("train.best_metric"), " needs data.eval or data.eval_fraction");
}

bool NeedsBuiltInModel(std::string_view key) {
  if (key.starts_with("model.")) return key != "model.type" && key != "model.freeze";
  if (key.starts_with("data.")) return key != "data.shuffle";
  return key == "task" || key == "train.label_smoothing" || key == "train.class_weights" ||
         key == "train.recompute_activations";
}

absl::Status CheckExternal(const Config& config) {
  if (config.purpose != Purpose::kTrain) {
    return Invalid(config.Place("model.type"),
                   " is external, and only the script that has the model can run it");
  }
  // The check goes by value, since a run's config.yaml lists every key.
  const Config defaults;
  for (const ConfigKey& key : ConfigKeys()) {
    if (NeedsBuiltInModel(key.name) && key.write(config) != key.write(defaults)) {
      return Invalid(config.Place(key.name),
                     " has no effect with model.type external, where the script has the model and "
                     "the data; remove it");
    }
  }
  if (config.cluster.gpus_per_worker.value_or(1) == 1) return absl::OkStatus();
  return Invalid(config.Place("cluster.gpus_per_worker"),
                 ": with model.type external each worker has one GPU; set cluster.workers instead");
}

absl::Status CheckOptimizer(const Config& config) {
  const OptimizerConfig& optimizer = config.optimizer;
  if (optimizer.warmup_steps.value_or(0) > 0 && optimizer.warmup_ratio.value_or(0) > 0) {
    return Invalid(config.Place("optimizer.warmup_steps"), " and ",
                   config.Place("optimizer.warmup_ratio"), " are both set; set one to 0");
  }
  if (optimizer.schedule == Schedule::kWarmupStableDecay && !optimizer.decay_steps) {
    return Invalid(config.Place("optimizer.schedule"),
                   " warmup_stable_decay needs optimizer.decay_steps, the length of its decay");
  }
  if (optimizer.nesterov && optimizer.momentum == 0) {
    return Invalid(config.Place("optimizer.nesterov"), " needs optimizer.momentum, such as 0.9");
  }
  if (!IsIdle(config, "optimizer.lr_end") && FinalRate(optimizer) > optimizer.lr) {
    return Invalid(config.Place("optimizer.lr_end"), " (", FinalRate(optimizer),
                   ") is above optimizer.lr (", optimizer.lr, ")");
  }
  return absl::OkStatus();
}

absl::Status CheckShardsOn(const Config& config) {
  if (config.cluster.shards_on != ShardsOn::kGpu) return absl::OkStatus();
  if (config.model.is_external()) {
    return Invalid(config.Place("cluster.shards_on"), " is gpu, but ", config.Place("model.type"),
                   " is external, and a script's process cannot hold a shard; set it to auto");
  }
  if (config.cluster.device != DeviceKind::kCpu) return absl::OkStatus();
  return Invalid(config.Place("cluster.shards_on"), " is gpu, but ", config.Place("cluster.device"),
                 " is cpu; set cluster.shards_on to auto");
}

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

void ResolveTask(Config& config) {
  if (config.origins.contains("task")) return;
  const auto task =
      std::ranges::find(RegisteredTasks(), config.model.family().input, &TaskSpec::input);
  if (task != RegisteredTasks().end()) config.task = *task;
}

void ResolveDependentKeys(Config& config) {
  if (config.data.eval_fraction == 0) config.data.eval_fraction.reset();
  if (config.purpose != Purpose::kTrain) AdaptToScoring(config);
  TrainConfig& train = config.train;
  if (!train.best_metric.empty() && !train.best_is) {
    train.best_is = KnownDirection(train.best_metric);
  }
  if (config.model.family().has_batch_norm && !train.micro_batch_size) {
    // Fewer samples would make the statistics noisy.
    train.micro_batch_size = std::min<int64_t>(train.global_batch_size, 32);
  }
  if (FixesMicroBatches(config) && !train.micro_batch_size) {
    // Enough micro-batches to keep four workers busy.
    train.micro_batch_size = std::min<int64_t>((train.global_batch_size + 3) / 4, 32);
  }
}

absl::Status CheckCombination(const Config& config, std::string_view source) {
  if (config.output_dir.empty()) return Invalid(Printable(source), ": output_dir is not set");
  RETURN_IF_ERROR(config.model.is_external() ? CheckExternal(config) : CheckData(config, source));
  if (!config.model.revision.empty() && config.model.pretrained.empty()) {
    return Invalid(config.Place("model.revision"), " is set, but model.pretrained is not");
  }
  RETURN_IF_ERROR(CheckIdleKeys(config));
  RETURN_IF_ERROR(CheckBestMetric(config));
  RETURN_IF_ERROR(CheckOptimizer(config));
  RETURN_IF_ERROR(CheckShardsOn(config));
  if (config.train.deterministic && config.cluster.staleness_bound() > 0) {
    return Invalid(config.Place("train.deterministic"), " needs sync mode, but ",
                   config.Place("cluster.mode"),
                   " is async; set cluster.mode to sync, or train.deterministic to false");
  }
  if (config.train.deterministic &&
      config.cluster.wire.value_or(WireFormat::kFp32) != WireFormat::kFp32) {
    return Invalid(config.Place("train.deterministic"), " needs exact sums, but ",
                   config.Place("cluster.wire"), " is ", NameOf(*config.cluster.wire),
                   "; set cluster.wire to auto, or train.deterministic to false");
  }
  if (config.cluster.replicas > config.cluster.servers) {
    return Invalid(config.Place("cluster.replicas"), " is 2, which needs at least 2 in ",
                   config.Place("cluster.servers"));
  }
  return absl::OkStatus();
}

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
