#include "common/config/file/keys.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/values.h"

namespace shoal {
namespace {

using namespace config_value;  // NOLINT(google-build-using-namespace): the table's vocabulary.

constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();
constexpr double kLarge = 1e9;

constexpr bool kShapesResult = true;
constexpr bool kShapesSpeed = false;

const Config& Defaults() {
  static const auto* const defaults = new Config();
  return *defaults;
}

template <typename Field, typename T>
ConfigKey MakeKey(std::string_view name, Field field, bool shapes_result, const Kind<T>& kind) {
  return {name,
          shapes_result,
          kind.verbatim,
          [=](const YAML::Node& node, Config& config) -> absl::Status {
            ASSIGN_OR_RETURN(field(config), kind.read(node));
            return absl::OkStatus();
          },
          [=](const Config& config) { return kind.write(field(config)); },
          [=](Config& config) { field(config) = field(Defaults()); }};
}

// A key is named after its field.
#define KEY(field, ...) \
  MakeKey(#field, [](auto& config) -> auto& { return config.field; }, __VA_ARGS__)

bool IsNoLocalPath(const std::string& text) {
  return !text.starts_with('.') && !text.starts_with('~') && !text.starts_with('/') &&
         !PathExists(text);
}

bool IsDatasetName(const std::string& text) { return text == "fashion_mnist"; }

// Only written here: the loader reads its fields one by one.
ConfigKey ModelFields() {
  return {"model.config",
          kShapesResult,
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
          kShapesResult,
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

// `auto` leaves it unset.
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

std::vector<ConfigKey> MakeKeys() {
  const auto count = Integer(1, kMaxCount);
  const auto amount = Number(0, kLarge);
  const auto seconds = Number(1, kLarge);
  return {
      KEY(output_dir, kShapesSpeed, Path()),
      KEY(seed, kShapesResult, Integer(0, std::numeric_limits<int64_t>::max())),
      KEY(task, kShapesResult, Choice<TaskKind>(TaskNames())),

      KEY(model.type, kShapesResult, Choice<ModelType>(ModelTypeNames())),
      KEY(model.pretrained, kShapesResult, PathOrName(IsNoLocalPath)),
      KEY(model.revision, kShapesResult, Text()),
      ModelFields(),
      KEY(model.vocab, kShapesResult, PathOrName(IsNoLocalPath)),
      KEY(model.lowercase, kShapesResult, Optional(Flag())),
      KEY(model.dropout, kShapesResult, Optional(Number(0, 1, Ends::kBelowMax))),
      KEY(model.freeze, kShapesResult, List(Text())),
      KEY(model.batch_norm_momentum, kShapesResult, Number(0, 1, Ends::kAboveMin)),

      KEY(data.train, kShapesResult, PathOrName(IsDatasetName)),
      KEY(data.eval, kShapesSpeed, PathOrName(IsDatasetName)),
      KEY(data.eval_fraction, kShapesResult, Optional(Number(0, 1, Ends::kBelowMax))),
      KEY(data.text, kShapesResult, List(Text())),
      KEY(data.label, kShapesResult, Columns()),
      KEY(data.label_separator, kShapesResult, Separator()),
      Labels(),
      // A resume compares the labels themselves.
      KEY(data.first_label, kShapesSpeed, Optional(Integer(0, 1))),
      KEY(data.id, kShapesSpeed, Text()),
      KEY(data.format, kShapesResult,
          Choice<DataFormat>({"auto", "tsv", "idx", "csv", "jsonl", "conll", "squad", "text",
                              "cifar", "pictures", "conllu"})),
      KEY(data.delimiter, kShapesResult,
          Optional(Choice<Delimiter>({"tab", "comma", "semicolon"}))),
      KEY(data.decimal, kShapesResult, Optional(Choice<DecimalMark>({"point", "comma"}))),
      KEY(data.skip_lines, kShapesResult, Optional(Integer(0, kMaxCount))),
      KEY(data.header, kShapesResult, Optional(Flag())),
      KEY(data.quoting, kShapesResult, Optional(Choice<Quoting>({"none", "csv"}))),
      // A resume compares the decoded samples, so the name need not stay the same.
      KEY(data.encoding, kShapesSpeed, EncodingName()),
      KEY(data.cache_dir, kShapesSpeed, Path()),
      KEY(data.max_length, kShapesResult, Integer(3, 65535)),
      KEY(data.shuffle, kShapesResult, Flag()),
      KEY(data.threshold, kShapesSpeed, Number(0, 1)),
      KEY(data.doc_stride, kShapesResult, Integer(0, 65535)),
      KEY(data.max_question_length, kShapesResult, Integer(1, 65535)),
      KEY(data.max_answer_length, kShapesSpeed, Integer(1, 65535)),
      KEY(data.allow_no_answer, kShapesSpeed, Optional(Flag())),
      KEY(data.no_answer_threshold, kShapesSpeed, Number(-kLarge, kLarge)),
      KEY(data.mask_probability, kShapesResult, Number(0, 1, Ends::kAboveMin)),
      KEY(data.next_sentence, kShapesResult, Flag()),
      KEY(data.image_size, kShapesResult, Optional(Integer(1, kMaxImageSize))),
      KEY(data.center_fraction, kShapesResult, Optional(Number(kMinCenterFraction, 1))),
      KEY(data.interpolation, kShapesResult,
          Optional(Choice<Interpolation>({"bilinear", "bicubic"}))),
      KEY(data.mean, kShapesResult, List(Number(0, 1))),
      KEY(data.std, kShapesResult, List(Number(kMinImageDeviation, 1))),
      KEY(data.crop, kShapesResult, Choice<Crop>({"center", "shifted", "resized"})),
      KEY(data.min_crop_area, kShapesResult, Number(0, 1, Ends::kAboveMin)),
      KEY(data.flip, kShapesResult, Flag()),
      KEY(data.skip_broken_images, kShapesSpeed, Flag()),

      KEY(train.global_batch_size, kShapesResult, count),
      KEY(train.micro_batch_size, kShapesResult, Optional(count)),
      KEY(train.epochs, kShapesResult, Optional(Number(0, kLarge, Ends::kAboveMin))),
      KEY(train.max_steps, kShapesResult, Optional(count)),
      KEY(train.precision, kShapesResult,
          Optional(Choice<Precision>({kPrecisionNames.begin(), kPrecisionNames.end()}))),
      KEY(train.loss_scale, kShapesResult, LossScale()),
      KEY(train.loss_scale_growth_steps, kShapesResult, count),
      KEY(train.recompute_activations, kShapesSpeed, Flag()),
      KEY(train.deterministic, kShapesResult, Flag()),
      KEY(train.label_smoothing, kShapesResult, Number(0, 1, Ends::kBelowMax)),
      KEY(train.eval_every_steps, kShapesSpeed, Optional(count)),
      KEY(train.best_metric, kShapesResult, Text()),
      KEY(train.best_is, kShapesResult, Optional(Choice<Direction>({"lower", "higher"}))),
      KEY(train.patience, kShapesResult, Optional(count)),
      KEY(train.drop_last, kShapesResult, Flag()),
      KEY(train.max_skipped_steps, kShapesSpeed, count),
      KEY(train.max_skipped_fraction, kShapesSpeed, Number(0, 1)),

      KEY(optimizer.type, kShapesResult, Choice<OptimizerType>({"adamw", "lamb", "sgd"})),
      KEY(optimizer.lr, kShapesResult, amount),
      KEY(optimizer.betas, kShapesResult, Betas()),
      KEY(optimizer.eps, kShapesResult, Number(1e-30, 1)),
      KEY(optimizer.momentum, kShapesResult, Number(0, 1, Ends::kBelowMax)),
      KEY(optimizer.nesterov, kShapesResult, Flag()),
      KEY(optimizer.weight_decay, kShapesResult, amount),
      KEY(optimizer.no_decay, kShapesResult, Optional(List(Text()))),
      KEY(optimizer.groups, kShapesResult, List(Kind<ParameterGroup>{ReadGroup, WriteGroup})),
      KEY(optimizer.bias_correction, kShapesResult, Flag()),
      KEY(optimizer.clip_norm, kShapesResult, amount),
      KEY(optimizer.schedule, kShapesResult,
          Choice<Schedule>({"linear", "constant", "cosine", "polynomial"})),
      KEY(optimizer.warmup_steps, kShapesResult, Optional(Integer(0, kMaxCount))),
      KEY(optimizer.warmup_ratio, kShapesResult, Optional(Number(0, 1))),
      KEY(optimizer.power, kShapesResult, amount),
      KEY(optimizer.lr_end, kShapesResult, Optional(amount)),

      KEY(cluster.mode, kShapesResult, Choice<Mode>({"sync", "async"})),
      KEY(cluster.max_staleness, kShapesResult, Integer(0, 1024)),
      KEY(cluster.scale_lr_by_staleness, kShapesResult, Flag()),
      KEY(cluster.servers, kShapesSpeed, Integer(1, 512)),
      KEY(cluster.workers, kShapesSpeed, Integer(0, 1024)),
      KEY(cluster.gpus_per_worker, kShapesSpeed, Optional(Integer(1, 64))),
      KEY(cluster.replicas, kShapesSpeed, Integer(1, 2)),
      KEY(cluster.device, kShapesSpeed, Choice<DeviceKind>({"auto", "cpu", "cuda"})),
      KEY(cluster.wire, kShapesResult, Optional(Choice<WireFormat>({"fp32", "bf16"}))),
      KEY(cluster.transport, kShapesSpeed, Choice<Transport>({"auto", "tcp"})),
      KEY(cluster.connections, kShapesSpeed, Optional(Integer(1, 16))),
      KEY(cluster.interface, kShapesSpeed, Text()),
      KEY(cluster.security, kShapesSpeed,
          Optional(Choice<Security>({"none", "token", "encrypted"}))),
      KEY(cluster.max_lease_failures, kShapesSpeed, count),
      KEY(cluster.check_data, kShapesSpeed, Flag()),
      KEY(cluster.stuck_timeout_s, kShapesSpeed, Optional(seconds)),
      KEY(cluster.worker_timeout_s, kShapesSpeed, seconds),
      KEY(cluster.server_timeout_s, kShapesSpeed, seconds),
      KEY(cluster.reconnect_timeout_s, kShapesSpeed, seconds),
      KEY(cluster.wait_timeout_s, kShapesSpeed, seconds),

      KEY(checkpoint.every_steps, kShapesSpeed, Optional(count)),
      KEY(checkpoint.every_seconds, kShapesSpeed, seconds),
      KEY(checkpoint.keep, kShapesSpeed, count),

      KEY(trace.first_step, kShapesSpeed, count),
      KEY(trace.steps, kShapesSpeed, Integer(0, 10000)),
  };
}

}  // namespace

std::vector<std::string> TaskNames() {
  return {"classification",       "image_classification", "multi_label", "regression",
          "token_classification", "question_answering",   "pretraining"};
}

std::vector<std::string> ModelTypeNames() {
  return {"bert", "convnet", "mobilenet_v2", "resnet50", "resnet101", "resnet101_v2", "external"};
}

const std::vector<ConfigKey>& ConfigKeys() {
  static const auto* const keys = new std::vector<ConfigKey>(MakeKeys());
  return *keys;
}

const ConfigKey* FindKey(std::string_view name) {
  const auto key = std::ranges::find(ConfigKeys(), name, &ConfigKey::name);
  return key == ConfigKeys().end() ? nullptr : &*key;
}

}  // namespace shoal
