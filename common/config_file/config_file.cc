#include "common/config_file/config_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/config_file/combinations.h"
#include "common/config_file/keys.h"
#include "common/config_file/shipped.h"
#include "common/config_file/values.h"
#include "common/config_file/yaml_text.h"
#include "common/encoding/text_decoder.h"
#include "common/files.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace shoal {
namespace {

constexpr int64_t kMaxConfigBytes = 1 << 20;
// Its fields are set one by one, so that each has its own place and can be overridden alone.
constexpr std::string_view kModelConfig = "model.config";

// What other trainers call our keys.
constexpr std::array<std::pair<std::string_view, std::string_view>, 16> kOtherNames = {{
    {"batch_size", "train.global_batch_size"},
    {"bf16", "train.precision"},
    {"crop_pct", "data.center_fraction"},
    {"fp16", "train.precision"},
    {"gradient_checkpointing", "train.recompute_activations"},
    {"img_size", "data.image_size"},
    {"label_smoothing_factor", "train.label_smoothing"},
    {"learning_rate", "optimizer.lr"},
    {"max_grad_norm", "optimizer.clip_norm"},
    {"max_seq_length", "data.max_length"},
    {"metric_for_best_model", "train.best_metric"},
    {"mixed_precision", "train.precision"},
    {"mlm_probability", "data.mask_probability"},
    {"num_train_epochs", "train.epochs"},
    {"per_device_train_batch_size", "train.global_batch_size"},
    {"save_steps", "checkpoint.every_steps"},
}};

struct Setting {
  YAML::Node value;
  std::string origin;
};
using Settings = std::map<std::string, Setting, std::less<>>;

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

const ConfigKey* FindKey(std::string_view name) {
  const auto key = std::ranges::find(ConfigKeys(), name, &ConfigKey::name);
  return key == ConfigKeys().end() ? nullptr : &*key;
}

bool IsInside(std::string_view name, std::string_view section) {
  return name.starts_with(section) && name.substr(section.size()).starts_with('.');
}

bool IsSection(std::string_view name) {
  return name == kModelConfig || std::ranges::any_of(ConfigKeys(), [name](const ConfigKey& key) {
           return IsInside(key.name, name);
         });
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view LastPart(std::string_view name) { return name.substr(name.rfind('.') + 1); }

// Forgives a misspelling, a key in the wrong section, and a name that is part of the right one.
std::string NearestKey(std::string_view name, bool is_mapping) {
  const std::string wanted = absl::AsciiStrToLower(name.substr(0, 100));
  for (const auto& [theirs, ours] : kOtherNames) {
    if (LastPart(wanted) == theirs) return std::string(ours);
  }
  auto shown = [&](const ConfigKey& key) {
    const bool wants_section = is_mapping && !absl::StrContains(wanted, '.');
    return wants_section ? key.name.substr(0, key.name.find('.')) : key.name;
  };
  auto distance = [&](const ConfigKey& key) {
    const std::string_view ours = LastPart(shown(key));
    const std::string_view theirs = LastPart(wanted);
    const bool partial = std::min(ours.size(), theirs.size()) >= 5 &&
                         (absl::StrContains(ours, theirs) || absl::StrContains(theirs, ours));
    const size_t whole = EditDistance(shown(key), wanted);
    return std::pair(std::min({whole, EditDistance(ours, theirs) + 1, partial ? 3 : whole}), whole);
  };
  return std::string(shown(std::ranges::min(ConfigKeys(), {}, distance)));
}

// Walks one file, or one override, down to its keys.
class SettingCollector {
 public:
  explicit SettingCollector(std::string_view source) : source_(Printable(source)) {}

  absl::Status AddMapping(const std::string& prefix, const YAML::Node& mapping) {
    for (const auto& entry : mapping) {
      const std::string& key = entry.first.Scalar();
      const std::string origin = Origin(entry.first.Mark());
      if (entry.second.IsNull() && absl::ascii_isdigit(key[0])) {
        return Invalid(origin, ": inside { } a comma ends a value, so ", Quoted(key),
                       " stands alone; write numbers with a decimal point and no commas");
      }
      RETURN_IF_ERROR(Add(prefix + key, entry.second, origin));
    }
    return absl::OkStatus();
  }

  absl::Status Add(const std::string& name, const YAML::Node& value, const std::string& origin) {
    if (IsSection(name)) {
      if (value.IsNull()) return absl::OkStatus();
      if (value.IsMap()) return AddMapping(name + ".", value);
      return Invalid(origin, ": ", name, ": ",
                     config_value::Expected("a section of `key: value` lines", value).message());
    }
    if (FindKey(name) == nullptr && !IsInside(name, kModelConfig)) {
      return Invalid(origin, ": unknown key ", Quoted(name), "; the nearest is ",
                     NearestKey(name, value.IsMap()));
    }
    const auto [earlier, added] = settings_.try_emplace(name, value, origin);
    if (added) return absl::OkStatus();
    return Invalid(origin, ": ", Printable(name), " was already set at ", earlier->second.origin);
  }

  std::string Origin(const YAML::Mark& mark) const {
    return source_ == kCommandLine ? source_ : absl::StrCat(source_, ":", mark.line + 1);
  }

  Settings& settings() { return settings_; }

 private:
  std::string source_;
  Settings settings_;
};

absl::StatusOr<Settings> ReadFileSettings(std::string_view text, std::string_view source) {
  SettingCollector collector(source);
  const auto place = [&collector](const YAML::Mark& mark) { return collector.Origin(mark); };
  ASSIGN_OR_RETURN(const std::vector<YAML::Node> roots, LoadYamlDocuments(TidiedYaml(text), place));
  for (const YAML::Node& root : roots) {
    if (root.IsNull()) continue;
    if (!root.IsMap()) {
      return Invalid(collector.Origin(root.Mark()), ": ",
                     config_value::Expected("`key: value` lines", root).message());
    }
    RETURN_IF_ERROR(collector.AddMapping("", root));
  }
  return std::move(collector.settings());
}

absl::StatusOr<Settings> ReadOverride(const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) {
    return Invalid(kCommandLine, ": expected KEY=VALUE, not ", Quoted(text));
  }
  const std::string name = text.substr(0, equals);
  const std::string value = text.substr(equals + 1);
  const ConfigKey* key = FindKey(name);
  // Outside brackets and quotes, YAML would take a column's # for a comment and a pattern's * for
  // an alias.
  const bool plain =
      value.find_first_of("[{\"'") != 0 && value.find_first_of("#*&!|>%@`") != std::string::npos;
  const bool verbatim =
      plain || (key != nullptr && key->verbatim && !value.empty() && value != "null");
  std::vector<YAML::Node> nodes;
  if (!verbatim) {
    const auto place = [&text](const YAML::Mark&) {
      return absl::StrCat(kCommandLine, ": ", Quoted(text));
    };
    ASSIGN_OR_RETURN(nodes, LoadYamlDocuments(value, place));
  }
  if (nodes.empty()) nodes.push_back(verbatim ? YAML::Node(value) : YAML::Node());
  SettingCollector collector(kCommandLine);
  RETURN_IF_ERROR(collector.Add(name, nodes.front(), std::string(kCommandLine)));
  return std::move(collector.settings());
}

absl::Status Apply(const std::string& name, const YAML::Node& value, Config& config) {
  if (!IsInside(name, kModelConfig)) return FindKey(name)->read(value, config);
  const std::string field = name.substr(kModelConfig.size() + 1);
  RETURN_IF_ERROR(config_value::CheckNameFits(field));
  ASSIGN_OR_RETURN(config.model.config[field], config_value::Json().read(value));
  return absl::OkStatus();
}

// Resets the keys that shape the result only in a mode that `config` does not use.
Config WithoutIdleKeys(Config config) {
  if (!config.fixes_micro_batches()) config.train.micro_batch_size.reset();
  if (config.train.precision != Precision::kFp16) {
    config.train.loss_scale = TrainConfig().loss_scale;
    config.train.loss_scale_growth_steps = TrainConfig().loss_scale_growth_steps;
  }
  if (config.cluster.mode == Mode::kSync) {
    config.cluster.max_staleness = ClusterConfig().max_staleness;
    config.cluster.scale_lr_by_staleness = false;
  }
  return config;
}

}  // namespace

absl::StatusOr<Config> LoadConfig(const std::string& name,
                                  const std::vector<std::string>& overrides, Purpose purpose) {
  ASSIGN_OR_RETURN(const std::string path, FindConfig(name));
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxConfigBytes));
  std::string yaml;
  RETURN_IF_ERROR(TextDecoder(path, std::nullopt).Decode(bytes, /*last=*/true, yaml).status());
  return ParseConfig(yaml, path, overrides, purpose);
}

absl::StatusOr<Config> ParseConfig(std::string_view yaml, std::string_view source,
                                   const std::vector<std::string>& overrides, Purpose purpose) {
  ASSIGN_OR_RETURN(Settings settings, ReadFileSettings(yaml, source));
  for (const std::string& text : overrides) {
    ASSIGN_OR_RETURN(Settings newer, ReadOverride(text));
    newer.merge(settings);  // Keeps what `newer` has.
    settings.swap(newer);
  }
  Config config;
  config.purpose = purpose;
  for (const auto& [name, setting] : settings) {
    if (setting.value.IsNull()) continue;  // An empty value means the default.
    config.origins[name] = setting.origin;
    if (const absl::Status status = Apply(name, setting.value, config); !status.ok()) {
      return Invalid(Printable(config.Place(name)), ": ", status.message());
    }
  }
  ResolveDependentKeys(config);
  RETURN_IF_ERROR(CheckCombination(config, source));
  return config;
}

absl::StatusOr<Config> ParseStoredConfig(std::string_view yaml, std::string_view source) {
  return ParseConfig(yaml, source);
}

absl::Status CheckKeyName(std::string_view name) {
  if (FindKey(name) != nullptr) return absl::OkStatus();
  return Invalid("unknown key ", Quoted(name), "; the nearest is ", NearestKey(name, false));
}

std::string TaskName(TaskKind task) { return TaskNames()[static_cast<int>(task)]; }

std::string ModelTypeName(ModelType type) { return ModelTypeNames()[static_cast<int>(type)]; }

std::string ConfigYaml(const Config& config) {
  std::string yaml;
  std::string_view open_section;
  for (const ConfigKey& key : ConfigKeys()) {
    const size_t dot = key.name.find('.');
    const std::string_view section = dot == std::string::npos ? "" : key.name.substr(0, dot);
    if (section != open_section) absl::StrAppend(&yaml, section, ":\n");
    open_section = section;
    const std::string value = key.write(config);
    absl::StrAppend(&yaml, section.empty() ? "" : "  ", LastPart(key.name),
                    value.empty() ? ":" : ": ", value, "\n");
  }
  return yaml;
}

Config WithResolvedKeysOf(const Config& earlier, Config config) {
  if (!config.train.precision) config.train.precision = earlier.train.precision;
  if (config.cluster.wire || !config.train.precision) return config;
  const bool same_arithmetic = config.train.precision == earlier.train.precision &&
                               config.train.deterministic == earlier.train.deterministic;
  config.cluster.wire =
      same_arithmetic ? earlier.cluster.wire : config.WireFor(*config.train.precision);
  return config;
}

std::vector<ConfigDifference> ResultDifferences(const Config& before, const Config& after) {
  const Config old_job = WithoutIdleKeys(before);
  const Config new_job = WithoutIdleKeys(after);
  std::vector<ConfigDifference> differences;
  for (const ConfigKey& key : ConfigKeys()) {
    ConfigDifference difference{std::string(key.name), key.write(old_job), key.write(new_job)};
    if (!key.shapes_result || difference.before == difference.after) continue;
    if (difference.before.empty()) difference.before = "unset";
    if (difference.after.empty()) difference.after = "unset";
    differences.push_back(std::move(difference));
  }
  return differences;
}

}  // namespace shoal
