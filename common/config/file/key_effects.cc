#include "common/config/file/key_effects.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "common/config/file/keys.h"
#include "common/config/final_rate.h"

namespace shoal {
namespace {

using enum TaskKind;

constexpr std::string_view kIdleKeyPayload = "shoal/idle_key";

struct Condition {
  std::vector<std::string_view> keys;  // These have an effect only where the condition holds.
  std::string_view deciding_key;       // The key that a refusal names as the cause.
  std::string_view needs;              // The condition, for people.
  bool (*holds)(const Config&);
};

template <TaskKind... kTasks>
bool TaskIs(const Config& config) {
  return ((config.task == kTasks) || ...);
}

bool ReadsTable(const Config& config) {
  return TaskIs<kClassification, kMultiLabel, kRegression>(config);
}

bool ReadsText(const Config& config) { return config.task != kImageClassification; }

// A key may stand under several conditions, of which all must hold.
std::vector<Condition> MakeConditions() {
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
       "model.type bert",
       [](const Config& c) { return !c.model.reads_images(); }},
      {{"model.dropout"},
       "model.type",
       "a model that has dropout",
       [](const Config& c) { return c.model.type != ModelType::kConvnet; }},
      {{"model.batch_norm_momentum"},
       "model.type",
       "a model that has batch norm",
       [](const Config& c) { return c.model.has_batch_norm(); }},

      {{"data.max_length", "data.encoding"}, "task", "a task on text", ReadsText},
      {{"data.text", "data.label", "data.id"},
       "task",
       "a task whose data has columns or fields",
       [](const Config& c) { return ReadsText(c) && c.task != kPretraining; }},
      {{"data.labels", "data.first_label"},
       "task",
       "a task that has classes",
       [](const Config& c) { return !TaskIs<kRegression, kQuestionAnswering, kPretraining>(c); }},
      {{"data.skip_lines"},
       "task",
       "a task that reads tables or CoNLL files",
       [](const Config& c) { return ReadsTable(c) || c.task == kTokenClassification; }},
      {{"data.delimiter", "data.header", "data.quoting"},
       "task",
       "task classification, multi_label or regression",
       ReadsTable},
      {{"data.delimiter", "data.header", "data.quoting"},
       "data.format",
       "data.format tsv or csv",
       [](const Config& c) { return c.data.format != DataFormat::kJsonLines; }},
      {{"data.decimal"}, "task", "task regression", TaskIs<kRegression>},
      {{"data.label_separator", "data.threshold"}, "task", "task multi_label", TaskIs<kMultiLabel>},
      {{"data.label_separator"},
       "data.label",
       "one column of lists in data.label",
       [](const Config& c) { return c.data.label.size() == 1; }},
      {{"data.doc_stride", "data.max_question_length", "data.max_answer_length",
        "data.allow_no_answer", "data.no_answer_threshold"},
       "task",
       "task question_answering",
       TaskIs<kQuestionAnswering>},
      {{"data.no_answer_threshold"},
       "data.allow_no_answer",
       "data.allow_no_answer true",
       [](const Config& c) { return c.data.allow_no_answer.value_or(true); }},
      {{"data.mask_probability", "data.next_sentence"},
       "task",
       "task pretraining",
       TaskIs<kPretraining>},
      {{"data.image_size", "data.center_fraction", "data.interpolation", "data.mean", "data.std",
        "data.crop", "data.min_crop_area", "data.flip", "data.skip_broken_images"},
       "task",
       "task image_classification",
       TaskIs<kImageClassification>},
      {{"data.min_crop_area"},
       "data.crop",
       "data.crop resized",
       [](const Config& c) { return c.data.crop == Crop::kResized; }},

      {{"train.label_smoothing"},
       "task",
       "task classification, image_classification or token_classification",
       TaskIs<kClassification, kImageClassification, kTokenClassification>},
      {{"train.best_is"},
       "train.best_metric",
       "train.best_metric",
       [](const Config& c) { return !c.train.best_metric.empty(); }},
      // For a built-in model, `auto` is fp16 on some GPUs.
      {{"train.loss_scale", "train.loss_scale_growth_steps"},
       "train.precision",
       "train.precision fp16",
       [](const Config& c) {
         return c.train.precision ? c.train.precision == Precision::kFp16 : !c.model.is_external();
       }},

      {{"optimizer.betas", "optimizer.eps", "optimizer.bias_correction"},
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
       "optimizer.schedule cosine or polynomial",
       [](const Config& c) {
         return c.optimizer.schedule == Schedule::kCosine ||
                c.optimizer.schedule == Schedule::kPolynomial;
       }},

      {{"cluster.max_staleness", "cluster.scale_lr_by_staleness"},
       "cluster.mode",
       "cluster.mode async",
       [](const Config& c) { return c.cluster.mode == Mode::kAsync; }},
  };
}

const std::vector<Condition>& Conditions() {
  static const auto* const conditions = new std::vector<Condition>(MakeConditions());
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
  return std::ranges::any_of(Conditions(), [&](const Condition& condition) {
    return std::ranges::count(condition.keys, key) > 0 && !condition.holds(config);
  });
}

void ResetIdleKeys(Config& config, absl::FunctionRef<bool(std::string_view key)> chosen) {
  for (const Condition& condition : Conditions()) {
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
  for (const Condition& condition : Conditions()) {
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
