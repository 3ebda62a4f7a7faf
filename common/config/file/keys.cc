#include "common/config/file/keys.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/config/file/class_weights_key.h"
#include "common/config/file/table_keys.h"

namespace shoal {
namespace {

using namespace config_value;  // NOLINT(google-build-using-namespace): the table's vocabulary.

constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
constexpr double kLarge = 1e9;

using enum KeyEffect;

// A key is named after its field.
#define KEY(field, ...) \
  MakeKey(#field, [](auto& config) -> auto& { return config.field; }, __VA_ARGS__)

constexpr ChangeScope kRedefinesSamples = {.samples = true, .meaning = true, .evaluation = true};

ConfigKey Scoped(ConfigKey key, ChangeScope scope) {
  key.scope = scope;
  return key;
}

ChangeScope ScopeOf(std::string_view name) {
  if (const ConfigKey* key = FindKey(name); key != nullptr && key->scope) return *key->scope;
  if (name.starts_with("data.")) return {.samples = true, .evaluation = true};
  return {.meaning = name.starts_with("model.")};
}

bool IsNoLocalPath(const std::string& text) {
  return !text.starts_with('.') && !text.starts_with('~') && !text.starts_with('/') &&
         !PathExists(text);
}

bool IsDatasetName(const std::string& text) { return text == "fashion_mnist"; }

// The key model.config is only written here, because the loader reads its fields one by one.
ConfigKey ModelFields() {
  return {"model.config",
          kResult,
          false,
          nullptr,
          [](const Config& config) {
            std::vector<std::string> fields;
            fields.reserve(config.model.config.size());
            for (const auto& [name, json] : config.model.config) {
              fields.push_back(absl::StrCat(Text().write(name), ": ", json));
            }
            return "{" + absl::StrJoin(fields, ", ") + "}";
          },
          [](Config& config) { config.model.config.clear(); }};
}

// Class names in a list, or else the path of a file of them.
ConfigKey Labels() {
  return {"data.labels",
          kResult,
          false,
          [](const YAML::Node& node, Config& config) -> absl::Status {
            if (node.IsSequence()) {
              ASSIGN_OR_RETURN(config.data.labels, List(Text()).read(node));
            } else {
              ASSIGN_OR_RETURN(config.data.labels_file, Path().read(node));
            }
            return absl::OkStatus();
          },
          [](const Config& config) {
            return config.data.labels.empty() ? Path().write(config.data.labels_file)
                                              : List(Text()).write(config.data.labels);
          },
          [](Config& config) {
            config.data.labels.clear();
            config.data.labels_file.clear();
          }};
}

// One column or more.
Kind<std::vector<std::string>> Columns() {
  const Kind<std::vector<std::string>> list = List(Text());
  return {[list](const YAML::Node& node) -> absl::StatusOr<std::vector<std::string>> {
            if (Items(node).empty()) return Expected("a column, or a list of them", node);
            return list.read(node);
          },
          [list](const std::vector<std::string>& columns) {
            return columns.size() == 1 ? Text().write(columns[0]) : list.write(columns);
          }};
}

Kind<std::string> Separator() {
  return {[](const YAML::Node& node) -> absl::StatusOr<std::string> {
            if (node.IsScalar() && !node.Scalar().empty()) return node.Scalar();
            return Expected(R"(a separator in quotes, such as "," or " ")", node);
          },
          Text().write, /*verbatim=*/true};
}

// The name of an encoding, which `auto` leaves unset.
Kind<std::string> EncodingName() {
  Kind<std::string> kind = Text();
  kind.read = [](const YAML::Node& node) -> absl::StatusOr<std::string> {
    if (IsAuto(node)) return std::string();
    return Text().read(node);
  };
  return kind;
}

Kind<std::array<double, 2>> Betas() {
  const Kind<std::vector<double>> list = List(Number(0, 1, Ends::kBelowMax));
  return {[list](const YAML::Node& node) -> absl::StatusOr<std::array<double, 2>> {
            ASSIGN_OR_RETURN(const std::vector<double> values, list.read(node));
            if (values.size() == 2) return std::array{values[0], values[1]};
            return absl::InvalidArgumentError("expected two numbers, such as [0.9, 0.999]");
          },
          [list](const std::array<double, 2>& betas) { return list.write({betas[0], betas[1]}); }};
}

Kind<double> LossScale() {
  const Kind<double> number = Number(1, 1 << 24);
  return {[number](const YAML::Node& node) -> absl::StatusOr<double> {
            ASSIGN_OR_RETURN(const double value, number.read(node));
            if (value == std::exp2(std::ilogb(value))) return value;
            return Expected("a power of two, such as 1024", node);
          },
          number.write};
}

// A number that fp32 can hold, or an infinity, which leaves that side open.
Kind<double> Bound() {
  const Kind<double> number = Number(-1e38, 1e38);
  return {[number](const YAML::Node& node) -> absl::StatusOr<double> {
            const std::string text = absl::AsciiStrToLower(node.Scalar());
            if (text == ".inf" || text == "+.inf" || text == "inf") return HUGE_VAL;
            if (text == "-.inf" || text == "-inf") return -HUGE_VAL;
            if (const absl::StatusOr<double> value = number.read(node); value.ok()) return *value;
            return Expected("a number, -.inf or .inf", node);
          },
          [number](const double& value) -> std::string {
            if (std::isfinite(value)) return number.write(value);
            return value < 0 ? "-.inf" : ".inf";
          }};
}

absl::StatusOr<std::array<double, 2>> ReadClamp(const YAML::Node& node) {
  ASSIGN_OR_RETURN(const std::vector<double> bounds, List(Bound()).read(node));
  if (bounds.size() != 2 || bounds[0] > bounds[1] || bounds[0] == HUGE_VAL ||
      bounds[1] == -HUGE_VAL) {
    return Invalid("expected a lower and an upper bound, such as [0, 4.6] or [0, .inf]");
  }
  return std::array{bounds[0], bounds[1]};
}

absl::Status ReadGroupField(const std::string& name, const YAML::Node& value,
                            ParameterGroup& group) {
  if (name == "match") {
    ASSIGN_OR_RETURN(group.match, Text().read(value));
  } else if (name == "lr_scale") {
    ASSIGN_OR_RETURN(group.lr_scale, Number(0, kLarge).read(value));
  } else if (name == "weight_decay") {
    ASSIGN_OR_RETURN(group.weight_decay, Number(0, kLarge).read(value));
  } else if (name == "clamp") {
    ASSIGN_OR_RETURN(group.clamp, ReadClamp(value));
  } else {
    return Invalid("a group has only match, lr_scale, weight_decay and clamp");
  }
  return absl::OkStatus();
}

absl::StatusOr<ParameterGroup> ReadGroup(const YAML::Node& node) {
  if (!node.IsMap() || !node["match"]) {
    return absl::InvalidArgumentError(
        R"(each group needs a `match`, as in {match: "classifier.*", lr_scale: 10})");
  }
  RETURN_IF_ERROR(CheckKeysDiffer(node));
  ParameterGroup group;
  for (const auto& field : node) {
    const std::string& name = field.first.Scalar();
    if (const absl::Status status = ReadGroupField(name, field.second, group); !status.ok()) {
      return Invalid(Quoted(name), ": ", status.message());
    }
  }
  return group;
}

std::string WriteGroup(const ParameterGroup& group) {
  const Kind<double> number = Number(0, kLarge);
  return absl::StrCat(
      "{match: ", Text().write(group.match), ", lr_scale: ", number.write(group.lr_scale),
      group.weight_decay ? ", weight_decay: " + number.write(*group.weight_decay) : "",
      group.clamp ? ", clamp: " + List(Bound()).write({group.clamp->front(), group.clamp->back()})
                  : "",
      "}");
}

Kind<const TaskSpec*> TaskName() {
  std::vector<std::string> names;
  for (const TaskSpec* task : RegisteredTasks()) names.emplace_back(task->name);
  return Named(names, RegisteredTasks());
}

Kind<ModelType> FamilyName() {
  std::vector<std::string> names;
  std::vector<ModelType> types;
  for (const ModelFamily& family : ModelFamilies()) {
    names.emplace_back(family.name);
    types.push_back(family.type);
  }
  return Named(names, types);
}

// The format of any task. Whether the job's own task reads it is checked when that is loaded.
Kind<std::string> Format() {
  std::vector<std::string> names = {"auto"};
  for (const TaskSpec* task : RegisteredTasks()) {
    for (const std::string_view format : task->formats) {
      if (std::ranges::count(names, format) == 0) names.emplace_back(format);
    }
  }
  return Named(names, names);
}

std::vector<ConfigKey> MakeKeys() {
  const auto count = Integer(1, kMaxCount);
  const auto amount = Number(0, kLarge);
  const auto seconds = Number(1, kLarge);
  const auto ramp = Choice<Ramp>({"linear", "cosine", "1-sqrt"});
  std::vector<ConfigKey> keys = {
      KEY(output_dir, kSpeed, Path()),
      Scoped(KEY(seed, kResult, Integer(0, std::numeric_limits<int64_t>::max())), {.split = true}),
      KEY(task, kResult, TaskName()),

      KEY(model.type, kResult, FamilyName()),
      KEY(model.pretrained, kResult, PathOrName(IsNoLocalPath)),
      KEY(model.revision, kResult, Text()),
      ModelFields(),
      Scoped(KEY(model.vocab, kResult, PathOrName(IsNoLocalPath)), kRedefinesSamples),
      Scoped(KEY(model.lowercase, kResult, Optional(Flag())), kRedefinesSamples),
      KEY(model.dropout, kResult, Optional(Number(0, 1, Ends::kBelowMax))),
      KEY(model.freeze, kResult, List(Text())),
      KEY(model.batch_norm_momentum, kResult, Number(0, 1, Ends::kAboveMin)),

      KEY(data.train, kResult, PathOrName(IsDatasetName)),
      Scoped(KEY(data.eval, kSpeed, PathOrName(IsDatasetName)), {.evaluation = true}),
      KEY(data.eval_fraction, kResult, Optional(Number(0, 1, Ends::kBelowMax))),
      KEY(data.text, kResult, List(Text())),
      KEY(data.label, kResult, Columns()),
      KEY(data.label_separator, kResult, Separator()),
      Scoped(Labels(), kRedefinesSamples),
      // A resume compares the labels themselves.
      KEY(data.first_label, kSpeed, Optional(Integer(0, 1))),
      KEY(data.id, kSpeed, Text()),
      KEY(data.format, kResult, Format()),
      KEY(data.delimiter, kResult, Optional(Choice<Delimiter>({"tab", "comma", "semicolon"}))),
      KEY(data.decimal, kResult, Optional(Choice<DecimalMark>({"point", "comma"}))),
      KEY(data.skip_lines, kResult, Optional(Integer(0, kMaxCount))),
      KEY(data.header, kResult, Optional(Flag())),
      KEY(data.quoting, kResult, Optional(Choice<Quoting>({"none", "csv"}))),
      // A resume compares the decoded samples, so the name need not stay the same.
      KEY(data.encoding, kSpeed, EncodingName()),
      Scoped(KEY(data.cache_dir, kSpeed, Path()), {}),
      KEY(data.max_length, kResult, Integer(3, 65535)),
      Scoped(KEY(data.shuffle, kResult, Flag()), {}),

      KEY(train.global_batch_size, kResult, count),
      KEY(train.micro_batch_size, kResult, Optional(count)),
      Scoped(KEY(train.epochs, kResult, Optional(Number(0, kLarge, Ends::kAboveMin))),
             {.length = true}),
      Scoped(KEY(train.max_steps, kResult, Optional(count)), {.length = true}),
      KEY(train.precision, kResult,
          Optional(Choice<Precision>({kPrecisionNames.begin(), kPrecisionNames.end()}))),
      KEY(train.loss_scale, kResult, LossScale()),
      KEY(train.loss_scale_growth_steps, kResult, count),
      KEY(train.recompute_activations, kSpeed, Flag()),
      KEY(train.deterministic, kResult, Flag()),
      KEY(train.label_smoothing, kResult, Number(0, 1, Ends::kBelowMax)),
      KEY(train.class_weights, kResult, WeightsOfClasses()),
      KEY(train.eval_every_steps, kSpeed, Optional(count)),
      Scoped(KEY(train.best_metric, kResult, Text()), {.evaluation = true}),
      KEY(train.best_is, kResult, Optional(Choice<Direction>({"lower", "higher"}))),
      Scoped(KEY(train.patience, kResult, Optional(count)), {.length = true}),
      Scoped(KEY(train.patience_threshold, kResult, amount), {.length = true}),
      KEY(train.drop_last, kResult, Flag()),
      KEY(train.max_skipped_steps, kSpeed, count),
      KEY(train.max_skipped_fraction, kSpeed, Number(0, 1)),

      KEY(optimizer.type, kResult, Choice<OptimizerType>({"adamw", "lamb", "sgd"})),
      KEY(optimizer.lr, kResult, amount),
      KEY(optimizer.betas, kResult, Betas()),
      KEY(optimizer.eps, kResult, Number(1e-30, 1)),
      KEY(optimizer.momentum, kResult, Number(0, 1, Ends::kBelowMax)),
      KEY(optimizer.nesterov, kResult, Flag()),
      KEY(optimizer.weight_decay, kResult, amount),
      KEY(optimizer.no_decay, kResult, Optional(List(Text()))),
      KEY(optimizer.groups, kResult, List(Kind<ParameterGroup>{ReadGroup, WriteGroup})),
      KEY(optimizer.bias_correction, kResult, Flag()),
      KEY(optimizer.clip_norm, kResult, amount),
      KEY(optimizer.schedule, kResult,
          Choice<Schedule>({"linear", "constant", "cosine", "polynomial", "inverse_sqrt",
                            "warmup_stable_decay"})),
      KEY(optimizer.warmup_steps, kResult, Optional(Integer(0, kMaxCount))),
      KEY(optimizer.warmup_ratio, kResult, Optional(Number(0, 1))),
      KEY(optimizer.power, kResult, amount),
      KEY(optimizer.lr_end, kResult, Optional(amount)),
      KEY(optimizer.cycles, kResult, amount),
      KEY(optimizer.timescale, kResult, Optional(count)),
      KEY(optimizer.stable_steps, kResult, Optional(Integer(0, kMaxCount))),
      KEY(optimizer.decay_steps, kResult, Optional(Integer(0, kMaxCount))),
      KEY(optimizer.warmup_type, kResult, ramp),
      KEY(optimizer.decay_type, kResult, ramp),

      KEY(tables.optimizer, kResult,
          Optional(
              Choice<TableOptimizer>({kTableOptimizerNames.begin(), kTableOptimizerNames.end()}))),
      KEY(tables.lr, kResult, Optional(amount)),
      KEY(tables.eps, kResult, Optional(Number(1e-30, 1))),

      KEY(cluster.mode, kResult, Choice<Mode>({"sync", "async"})),
      KEY(cluster.max_staleness, kResult, Integer(0, 1024)),
      KEY(cluster.scale_lr_by_staleness, kResult, Flag()),
      KEY(cluster.servers, kSpeed, Integer(1, 512)),
      KEY(cluster.workers, kSpeed, Integer(0, 1024)),
      KEY(cluster.gpus_per_worker, kSpeed, Optional(Integer(1, 64))),
      KEY(cluster.replicas, kSpeed, Integer(1, 2)),
      KEY(cluster.device, kSpeed, Choice<DeviceKind>({"auto", "cpu", "cuda"})),
      KEY(cluster.wire, kResult,
          Optional(Choice<WireFormat>({kWireFormatNames.begin(), kWireFormatNames.end()}))),
      KEY(cluster.shards_on, kSpeed, Choice<ShardsOn>({"auto", "cpu", "gpu"})),
      KEY(cluster.transport, kSpeed, Choice<Transport>({"auto", "tcp"})),
      KEY(cluster.connections, kSpeed, Optional(Integer(1, 16))),
      KEY(cluster.interface, kSpeed, Text()),
      KEY(cluster.security, kSpeed, Optional(Choice<Security>({"none", "token", "encrypted"}))),
      KEY(cluster.max_lease_failures, kSpeed, count),
      KEY(cluster.check_data, kSpeed, Flag()),
      KEY(cluster.stuck_timeout_s, kSpeed, Optional(seconds)),
      KEY(cluster.worker_timeout_s, kSpeed, seconds),
      KEY(cluster.server_timeout_s, kSpeed, seconds),
      KEY(cluster.reconnect_timeout_s, kSpeed, seconds),
      KEY(cluster.wait_timeout_s, kSpeed, seconds),

      KEY(checkpoint.every_steps, kSpeed, Optional(count)),
      KEY(checkpoint.every_seconds, kSpeed, seconds),
      KEY(checkpoint.keep, kSpeed, count),

      KEY(trace.first_step, kSpeed, count),
      KEY(trace.steps, kSpeed, Integer(0, 10000)),
  };
  // The tasks' keys end the section `data`.
  auto place = std::ranges::find_if(
      keys, [](const ConfigKey& key) { return key.name.starts_with("train."); });
  for (const TaskSpec* task : RegisteredTasks()) {
    place = keys.insert(place, task->own_keys.begin(), task->own_keys.end()) +
            std::ssize(task->own_keys);
  }
  return keys;
}

}  // namespace

const std::vector<ConfigKey>& ConfigKeys() {
  static const auto* const keys = new std::vector<ConfigKey>(MakeKeys());
  return *keys;
}

const ConfigKey* FindKey(std::string_view name) {
  const auto key = std::ranges::find(ConfigKeys(), name, &ConfigKey::name);
  return key == ConfigKeys().end() ? nullptr : &*key;
}

bool AnyKeyAlters(const std::vector<std::string>& names, bool ChangeScope::* aspect) {
  return std::ranges::any_of(names,
                             [aspect](const std::string& name) { return ScopeOf(name).*aspect; });
}

}  // namespace shoal
