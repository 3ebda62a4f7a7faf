#include "common/config/file/key_effects.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/config/file/keys.h"

namespace shoal {
namespace {

constexpr std::string_view kIdleKeyPayload = "shoal/idle_key";

std::vector<KeyCondition> GeneralConditions() {
  return {
      {{"model.revision"},
       "model.pretrained",
       "a hub name in model.pretrained or model.vocab",
       [](const Config& c) {
         const bool hub_vocab = !c.model.vocab.empty() && !c.model.vocab.starts_with('/');
         return hub_vocab || !c.model.pretrained.starts_with('/');
       }},
      {{"model.lowercase"},
       "model.type",
       "a model for text",
       [](const Config& c) { return c.model.family().input == Modality::kText; }},
      {{"model.dropout"},
       "model.type",
       "a model that has dropout",
       [](const Config& c) { return c.model.family().may_have_dropout; }},
      {{"model.batch_norm_momentum"},
       "model.type",
       "a model that has batch norm",
       [](const Config& c) { return c.model.family().has_batch_norm; }},

      {{"data.delimiter", "data.header", "data.quoting"},
       "data.format",
       "data.format tsv or csv",
       [](const Config& c) { return c.data.format != "jsonl"; }},

      {{"train.best_is"},
       "train.best_metric",
       "train.best_metric",
       [](const Config& c) { return !c.train.best_metric.empty(); }},
      {{"train.patience_threshold"},
       "train.patience",
       "train.patience",
       [](const Config& c) { return c.train.patience.has_value(); }},
      // For a built-in model, `auto` is fp16 on some GPUs.
      {{"train.loss_scale", "train.loss_scale_growth_steps"},
       "train.precision",
       "train.precision fp16",
       [](const Config& c) {
         return c.train.precision ? c.train.precision == Precision::kFp16 : !c.model.is_external();
       }},

      {{"optimizer.betas", "optimizer.eps"},
       "optimizer.type",
       "optimizer.type adamw or lamb",
       [](const Config& c) {
         return c.optimizer.type != OptimizerType::kSgd ||
                c.tables.optimizer == TableOptimizer::kSparseAdam;
       }},
      {{"optimizer.bias_correction"},
       "optimizer.type",
       "optimizer.type adamw or lamb",
       [](const Config& c) { return c.optimizer.type != OptimizerType::kSgd; }},
      {{"optimizer.momentum", "optimizer.nesterov"},
       "optimizer.type",
       "optimizer.type sgd, since the others take optimizer.betas",
       [](const Config& c) { return c.optimizer.type == OptimizerType::kSgd; }},
      {{"optimizer.power"},
       "optimizer.schedule",
       "optimizer.schedule polynomial",
       [](const Config& c) { return c.optimizer.schedule == Schedule::kPolynomial; }},
      {{"optimizer.lr_end"},
       "optimizer.schedule",
       "optimizer.schedule cosine, polynomial or warmup_stable_decay",
       [](const Config& c) {
         return c.optimizer.schedule == Schedule::kCosine ||
                c.optimizer.schedule == Schedule::kPolynomial ||
                c.optimizer.schedule == Schedule::kWarmupStableDecay;
       }},
      {{"optimizer.timescale"},
       "optimizer.schedule",
       "optimizer.schedule inverse_sqrt",
       [](const Config& c) { return c.optimizer.schedule == Schedule::kInverseSqrt; }},
      {{"optimizer.stable_steps", "optimizer.decay_steps", "optimizer.warmup_type",
        "optimizer.decay_type"},
       "optimizer.schedule",
       "optimizer.schedule warmup_stable_decay",
       [](const Config& c) { return c.optimizer.schedule == Schedule::kWarmupStableDecay; }},
      {{"optimizer.cycles"},
       "optimizer.schedule",
       "optimizer.schedule cosine or warmup_stable_decay",
       [](const Config& c) {
         return c.optimizer.schedule == Schedule::kCosine ||
                c.optimizer.schedule == Schedule::kWarmupStableDecay;
       }},
      {{"optimizer.cycles"},
       "optimizer.decay_type",
       "optimizer.decay_type cosine",
       [](const Config& c) {
         return c.optimizer.schedule != Schedule::kWarmupStableDecay ||
                c.optimizer.decay_type == Ramp::kCosine;
       }},

      {{"tables.optimizer", "tables.lr", "tables.eps"},
       "model.type",
       "model.type external, since only a script's model has tables",
       [](const Config& c) { return c.model.is_external(); }},
      {{"tables.eps"},
       "tables.optimizer",
       "tables.optimizer sparse_adam, adagrad or rowwise_adagrad",
       [](const Config& c) {
         return c.tables.OptimizerBeside(c.optimizer) != TableOptimizer::kSgd;
       }},

      {{"cluster.max_staleness", "cluster.scale_lr_by_staleness"},
       "cluster.mode",
       "cluster.mode async",
       [](const Config& c) { return c.cluster.mode == Mode::kAsync; }},
  };
}

// A key may stand under several conditions, of which all must hold. A refusal names the first that
// does not, so the task comes before the other causes.
std::vector<KeyCondition> MakeConditions() {
  std::vector<KeyCondition> conditions;
  for (const ConfigKey& key : ConfigKeys()) {
    const std::string_view name = key.name;
    const std::string tasks = NameTasks([name](const TaskSpec& task) { return task.Reads(name); });
    if (tasks.empty()) continue;
    conditions.push_back(
        {{name}, "task", tasks, [name](const Config& c) { return c.task->Reads(name); }});
  }
  for (const TaskSpec* task : RegisteredTasks()) {
    conditions.insert(conditions.end(), task->conditions.begin(), task->conditions.end());
  }
  std::ranges::move(GeneralConditions(), std::back_inserter(conditions));
  return conditions;
}

const std::vector<KeyCondition>& Conditions() {
  static const auto* const conditions = new std::vector<KeyCondition>(MakeConditions());
  return *conditions;
}

// Whether the value of the idle `key` is its default, or says what happens anyway.
bool IsHarmless(const Config& config, const ConfigKey& key) {
  if (key.write(config) == key.write(Config())) return true;
  if (key.name == "model.dropout") return config.model.dropout == 0;
  if (key.name != "optimizer.lr_end") return false;
  return config.optimizer.lr_end == kPolynomialFinalRate ||
         (config.optimizer.lr_end == 0 && config.optimizer.schedule == Schedule::kLinear);
}

}  // namespace

bool IsIdle(const Config& config, std::string_view key) {
  return std::ranges::any_of(Conditions(), [&](const KeyCondition& condition) {
    return std::ranges::count(condition.keys, key) > 0 && !condition.holds(config);
  });
}

void ResetIdleKeys(Config& config, absl::FunctionRef<bool(std::string_view key)> chosen) {
  for (const KeyCondition& condition : Conditions()) {
    if (condition.holds(config)) continue;
    for (const std::string_view key : condition.keys) {
      if (chosen(key)) FindKey(key)->reset(config);
    }
  }
}

Config WithoutIdleKeys(Config config) {
  ResetIdleKeys(config, [](std::string_view) { return true; });
  return config;
}

absl::Status CheckIdleKeys(const Config& config) {
  for (const KeyCondition& condition : Conditions()) {
    if (condition.holds(config)) continue;
    for (const std::string_view key : condition.keys) {
      if (!config.origins.contains(key) || IsHarmless(config, *FindKey(key))) continue;
      const std::string cause = FindKey(condition.deciding_key)->write(config);
      absl::Status refusal = absl::InvalidArgumentError(
          absl::StrCat(config.Place(key), " has no effect ", cause.empty() ? "without " : "with ",
                       condition.deciding_key, cause.empty() ? "" : " ", Printable(cause),
                       "; it needs ", condition.needs, ", or else remove it"));
      refusal.SetPayload(kIdleKeyPayload, absl::Cord(key));
      return refusal;
    }
  }
  return absl::OkStatus();
}

std::string_view RefusedIdleKey(const absl::Status& status) {
  const std::optional<absl::Cord> key = status.GetPayload(kIdleKeyPayload);
  return key ? FindKey(std::string(*key))->name : std::string_view();
}

}  // namespace shoal
