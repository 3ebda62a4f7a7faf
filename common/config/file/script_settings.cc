#include "common/config/file/script_settings.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/combinations.h"
#include "common/config/file/config_file.h"
#include "common/config/file/keys.h"
#include "common/config/file/settings.h"
#include "common/config/file/values.h"

namespace shoal {
namespace {

using config_value::Invalid;

bool HasValue(const Settings& settings, std::string_view key) {
  const auto setting = settings.find(key);
  return setting != settings.end() && !setting->second.value.IsNull();
}

absl::StatusOr<Settings> WithOverrides(Settings settings,
                                       const std::vector<std::string>& overrides) {
  for (const std::string& text : overrides) RETURN_IF_ERROR(ApplyOverride(text, settings));
  return settings;
}

// Returns the defaults of a script's job with each of `settings` applied by itself.
absl::StatusOr<Config> ReadEach(const Settings& settings) {
  Config config;
  config.model.type = ModelType::kExternal;
  for (const auto& [name, setting] : settings) {
    if (setting.value.IsNull()) continue;
    config.origins[name] = setting.origin;
    const absl::Status status =
        IsInside(name, kModelConfig)
            ? Invalid("a script makes its own model, so this has no effect; remove it")
            : FindKey(name)->read(setting.value, config);
    if (!status.ok()) return Invalid(Printable(config.Place(name)), ": ", status.message());
  }
  if (config.model.is_external()) return config;
  return Invalid(config.Place("model.type"), " is ", config.model.family().name,
                 ", but a script's model is external; remove it");
}

bool OutranksScript(const Config& job, std::string_view key) {
  const auto origin = job.origins.find(key);
  return origin != job.origins.end() && !origin->second.starts_with(kScriptConfig);
}

// Returns the job that `script` asks for, given the keys of `job` that outrank it.
absl::StatusOr<Config> WantedJob(const Config& job, const Settings& script) {
  ASSIGN_OR_RETURN(const Config alone, ReadEach(script));
  Config wanted = job;
  for (const ConfigKey& key : ConfigKeys()) {
    // The value of a key that nobody has set may follow from other keys, or from the run.
    const bool is_set = HasValue(script, key.name) || job.origins.contains(key.name);
    if (!is_set || OutranksScript(job, key.name)) continue;
    key.reset(wanted);
    if (!HasValue(script, key.name)) continue;
    RETURN_IF_ERROR(key.read(script.find(key.name)->second.value, wanted));
  }
  // The script's direction is that of the script's metric.
  if (alone.train.best_metric != job.train.best_metric) wanted.train.best_is = job.train.best_is;
  ResolveDependentKeys(wanted);
  return WithResolvedKeysOf(job, std::move(wanted));
}

}  // namespace

absl::StatusOr<Config> ParseScriptConfig(std::string_view settings,
                                         const std::vector<std::string>& overrides,
                                         const std::string& default_output_dir) {
  ASSIGN_OR_RETURN(const Settings script, ReadFileSettings(settings, kScriptConfig));
  ASSIGN_OR_RETURN(const Settings all, WithOverrides(script, overrides));
  RETURN_IF_ERROR(ReadEach(all).status());

  // The type goes into a document of its own, because it decides which of the script's keys have
  // an effect before the overrides are applied.
  const std::string yaml =
      absl::StrCat(settings, script.contains("model.type") ? "" : "\n---\nmodel.type: external");
  std::vector<std::string> with_defaults = overrides;
  std::vector<std::string> implied;
  for (const auto& [key, value] : std::array<std::pair<std::string, std::string>, 2>{
           {{"model.type", "external"}, {"output_dir", default_output_dir}}}) {
    if (HasValue(all, key)) continue;
    with_defaults.push_back(absl::StrCat(key, "=", value));
    implied.push_back(key);
  }
  ASSIGN_OR_RETURN(Config config, ParseConfig(yaml, kScriptConfig, with_defaults));
  for (const std::string& key : implied) config.origins.erase(key);

  // A key that the command line has emptied outranks the script too, which its workers must learn.
  for (const auto& [name, setting] : script) {
    const ConfigKey* key = FindKey(name);
    if (key == nullptr || setting.value.IsNull() || HasValue(all, name)) continue;
    if (key->effect == KeyEffect::kResult || DecidesBestModel(config, name)) {
      config.origins[name] = kCommandLine;
    }
  }
  return config;
}

absl::StatusOr<Config> ParseOverridesAlone(const std::vector<std::string>& overrides) {
  ASSIGN_OR_RETURN(const Settings settings, WithOverrides({}, overrides));
  return ReadEach(settings);
}

absl::Status CheckScriptSettings(const Config& job, std::string_view settings) {
  ASSIGN_OR_RETURN(const Settings script, ReadFileSettings(settings, kScriptConfig));
  Config actual = job;
  // A script's job computes in fp32 unless it is told otherwise.
  if (!actual.train.precision) actual.train.precision = Precision::kFp32;
  ASSIGN_OR_RETURN(const Config wanted, WantedJob(actual, script));
  std::vector<std::string> conflicts;
  for (const auto& [key, in_job, in_script] : ResultDifferences(actual, wanted)) {
    conflicts.push_back(
        absl::StrCat(key, " is ", Printable(in_script), " in ", kScriptConfig, ", but ",
                     Printable(in_job), " in the job, ",
                     job.origins.contains(key) ? "from the script that began it" : "by default"));
  }
  if (conflicts.empty()) return absl::OkStatus();
  return Invalid(absl::StrJoin(conflicts, "; "),
                 ". Give this script the job's settings, or start the job with `shoal run -- "
                 "python ...`, which takes the script's; a key in the job's YAML or on its command "
                 "line outranks the script's");
}

}  // namespace shoal
