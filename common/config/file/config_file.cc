#include "common/config/file/config_file.h"

#include <yaml-cpp/yaml.h>

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/combinations.h"
#include "common/config/file/earlier_release.h"
#include "common/config/file/key_effects.h"
#include "common/config/file/keys.h"
#include "common/config/file/run_config.h"
#include "common/config/file/settings.h"
#include "common/config/file/table_keys.h"
#include "common/config/file/unknown_key.h"
#include "common/config/file/values.h"
#include "common/config/policy.h"

namespace shoal {
namespace {

using config_value::Invalid;

constexpr std::string_view kFloorKey = "optimizer.lr_end";
// Release 0.2.0 accepted any value of these fields of model.config, and ignored it.
constexpr std::array kIgnoredModelFields = {"architectures", "dtype", "gradient_checkpointing",
                                            "tie_word_embeddings", "torch_dtype"};

absl::Status Apply(const std::string& name, const YAML::Node& value, Config& config) {
  if (!IsInside(name, kModelConfig)) return FindKey(name)->read(value, config);
  const std::string field = name.substr(kModelConfig.size() + 1);
  RETURN_IF_ERROR(config_value::CheckNameFits(field));
  ASSIGN_OR_RETURN(config.model.config[field], config_value::Json().read(value));
  return absl::OkStatus();
}

// Applies every setting that can be read, and returns the error of the first that cannot.
absl::Status ApplyAll(const Settings& settings, Config& config) {
  absl::Status first_error;
  for (const auto& [name, setting] : settings) {
    if (setting.value.IsNull()) continue;  // An empty value means the default.
    config.origins[name] = setting.origin;
    if (const absl::Status status = Apply(name, setting.value, config); !status.ok()) {
      first_error.Update(Invalid(Printable(config.Place(name)), ": ", status.message()));
    }
  }
  return first_error;
}

bool IsSetInFile(const Config& config, std::string_view key) {
  const auto origin = config.origins.find(key);
  return origin != config.origins.end() && origin->second != kCommandLine;
}

// An override that replaces one of the file's choices, such as its schedule or its metric, also
// puts aside the file's settings for that choice.
void ResetKeysOfReplacedChoices(const Settings& file, Config& config) {
  Config alone;
  ApplyAll(file, alone).IgnoreError();  // An override has replaced any value that is at fault.
  ResolveTask(alone);
  if (!alone.train.best_metric.empty() && alone.train.best_metric != config.train.best_metric &&
      IsSetInFile(config, "train.best_is")) {
    config.train.best_is.reset();
  }
  ResetIdleKeys(config, [&](std::string_view key) {
    return IsSetInFile(config, key) && !IsIdle(alone, key);
  });
}

// Each release stores all its keys, and train.best_is is the first that 0.2.0 did not have.
bool ListsKeysOfEarlierRelease(const Settings& stored) { return !stored.contains("train.best_is"); }

// Release 0.2.0 accepted and stored keys without effect, and its cosine schedule had no floor.
void ResetKeysThatEarlierReleaseIgnored(Config& config) {
  if (config.optimizer.schedule == Schedule::kCosine && IsSetInFile(config, kFloorKey)) {
    config.optimizer.lr_end.reset();
  }
  for (const char* field : kIgnoredModelFields) {
    if (IsSetInFile(config, absl::StrCat(kModelConfig, ".", field))) {
      config.model.config.erase(field);
    }
  }
  if (config.task->reads_corpus && IsSetInFile(config, "data.text")) config.data.text.clear();
  ResetIdleKeys(config, [&](std::string_view key) { return IsSetInFile(config, key); });
}

// `config` with one spelling for all the values of a key that give the same result.
Config Canonical(Config config) {
  if (!FixesMicroBatches(config)) config.train.micro_batch_size.reset();
  OptimizerConfig& optimizer = config.optimizer;
  if (optimizer.lr_end == DefaultFinalRate(optimizer.schedule)) optimizer.lr_end.reset();
  if (optimizer.warmup_steps == 0) optimizer.warmup_steps.reset();
  if (optimizer.warmup_ratio == 0) optimizer.warmup_ratio.reset();
  return WithoutIdleKeys(std::move(config));
}

// Whether `key` is written differently in two configs only in that one spells out its default.
bool SameOnceResolved(std::string_view key, const Config& a, const Config& b) {
  if (key == "model.type") return AutoMayMeanOtherType(a.model, b.model);
  if (key == "tables.optimizer") {
    return a.tables.OptimizerBeside(a.optimizer) == b.tables.OptimizerBeside(b.optimizer);
  }
  return key == "tables.lr" &&
         a.tables.lr.value_or(a.optimizer.lr) == b.tables.lr.value_or(b.optimizer.lr);
}

// The run's own YAML may still have what the run has ignored from the start.
void ContinueRunOfEarlierRelease(const Config& earlier, Config& config) {
  for (const char* field : kIgnoredModelFields) config.model.config.erase(field);
  const std::string floor = FindKey(kFloorKey)->write(config);
  const bool ignores_floor = config.optimizer.schedule == Schedule::kCosine &&
                             (floor.empty() || floor == IgnoredFloor(earlier));
  if (ignores_floor) config.optimizer.lr_end.reset();
  MarkAsBegunUnderEarlierRelease(config, ignores_floor ? IgnoredFloor(earlier) : "");
}

}  // namespace

absl::StatusOr<Config> ParseConfig(std::string_view yaml, std::string_view source,
                                   const std::vector<std::string>& overrides, Purpose purpose) {
  ASSIGN_OR_RETURN(const Settings file, ReadFileSettings(yaml, source));
  Settings settings = file;
  for (const std::string& text : overrides) RETURN_IF_ERROR(ApplyOverride(text, settings));
  Config config;
  config.purpose = purpose;
  RETURN_IF_ERROR(ApplyAll(settings, config));
  ResolveTask(config);
  if (!overrides.empty()) ResetKeysOfReplacedChoices(file, config);
  if (IsConfigOfRun(yaml, source) && ListsKeysOfEarlierRelease(file)) {
    ResetKeysThatEarlierReleaseIgnored(config);
  }
  ResolveDependentKeys(config);
  RETURN_IF_ERROR(CheckCombination(config, source));
  return config;
}

absl::StatusOr<Config> ParseStoredConfig(std::string_view yaml, std::string_view source) {
  ASSIGN_OR_RETURN(const Settings stored, ReadFileSettings(yaml, source));
  Config config;
  RETURN_IF_ERROR(ApplyAll(stored, config));
  ResolveTask(config);
  ReadEarlierReleaseComment(yaml, config);
  if (ListsKeysOfEarlierRelease(stored)) {
    const bool cosine = config.optimizer.schedule == Schedule::kCosine;
    MarkAsBegunUnderEarlierRelease(config, cosine ? FindKey(kFloorKey)->write(config) : "");
    ResetKeysThatEarlierReleaseIgnored(config);
    if (!config.train.best_metric.empty()) {
      // Release 0.2.0 chose its best model so. A resume's own config must still state a guess.
      config.train.best_is = KnownDirection(config.train.best_metric).value_or(Direction::kHigher);
    }
  }
  ResolveDependentKeys(config);
  RETURN_IF_ERROR(CheckCombination(config, source));
  return config;
}

absl::Status CheckKeyName(std::string_view name) {
  if (FindKey(name) != nullptr) return absl::OkStatus();
  return Invalid(DescribeUnknownKey(name, /*is_mapping=*/false));
}

std::string ConfigYaml(const Config& config) {
  // The first worker's choice of a precision can leave keys idle, which a reader would refuse.
  const Config effective = WithoutIdleKeys(config);
  std::string yaml;
  std::string_view open_section;
  for (const ConfigKey& key : ConfigKeys()) {
    const size_t dot = key.name.find('.');
    const std::string_view section = dot == std::string::npos ? "" : key.name.substr(0, dot);
    if (section == "tables" && FirstTableKey(effective).empty()) continue;
    if (section != open_section) absl::StrAppend(&yaml, section, ":\n");
    open_section = section;
    const std::string value = key.write(effective);
    absl::StrAppend(&yaml, section.empty() ? "" : "  ", key.name.substr(dot + 1),
                    value.empty() ? ":" : ": ", value, "\n");
  }
  return yaml + EarlierReleaseComment(config);
}

Config WithResolvedKeysOf(const Config& earlier, Config config) {
  if (BeganUnderEarlierRelease(earlier)) ContinueRunOfEarlierRelease(earlier, config);
  if (!config.train.precision) config.train.precision = earlier.train.precision;
  const bool same_arithmetic = config.train.precision == earlier.train.precision &&
                               config.train.deterministic == earlier.train.deterministic;
  if (!config.cluster.wire && same_arithmetic) config.cluster.wire = earlier.cluster.wire;
  return config;
}

std::vector<ConfigDifference> ResultDifferences(const Config& before, const Config& after) {
  const Config old_job = Canonical(before);
  const Config new_job = Canonical(after);
  const bool same_metric = old_job.train.best_metric == new_job.train.best_metric;
  const auto shapes_result = [&](const ConfigKey& key) {
    // A key that only follows the change of another is no difference of its own.
    if (IsIdle(new_job, key.name) || (key.name == "train.best_is" && !same_metric)) return false;
    if (SameOnceResolved(key.name, old_job, new_job)) return false;
    if (key.name == "cluster.wire" && !new_job.cluster.wire) return false;
    return key.effect == KeyEffect::kResult || (same_metric && DecidesBestModel(old_job, key.name));
  };
  std::vector<ConfigDifference> differences;
  for (const ConfigKey& key : ConfigKeys()) {
    ConfigDifference difference{std::string(key.name), key.write(old_job), key.write(new_job)};
    if (difference.before == difference.after || !shapes_result(key)) continue;
    if (difference.before.empty()) difference.before = "unset";
    if (difference.after.empty()) difference.after = "unset";
    differences.push_back(std::move(difference));
  }
  return differences;
}

}  // namespace shoal
