#include "tools/cli/launch/script_job.h"

#include <xxhash.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/config/file/script_settings.h"

namespace shoal::cli {

absl::StatusOr<ScriptJob> ScriptJob::Parse(std::string_view json) {
  absl::Status unreadable = absl::InvalidArgumentError(
      "the script's settings cannot be read; use the `shoal` package that came with this program");
  try {
    const nlohmann::json fields = nlohmann::json::parse(json);
    ScriptJob job{.settings = fields.at("settings").get<std::string>(),
                  .name = fields.at("name").get<std::string>(),
                  .identity = fields.at("identity").get<std::string>(),
                  .why_alone = fields.at("why_alone").get<std::string>()};
    if (IsPlainFileName(job.name)) return job;
    return unreadable;
  } catch (const nlohmann::json::exception&) {
    return unreadable;
  }
}

absl::StatusOr<Config> ScriptJob::ConfigWith(const std::vector<std::string>& overrides) const {
  const std::string stem = absl::StrCat(kDefaultRunsFolder, "/", name);
  ASSIGN_OR_RETURN(Config config, ParseScriptConfig(settings, overrides, stem));
  if (config.origins.contains("output_dir")) return config;
  // Keys at their defaults are left out, so that a release with more keys finds the same folder.
  ASSIGN_OR_RETURN(const Config defaults, ParseScriptConfig("{}", {}, stem));
  std::string text = identity;
  for (const auto& [key, before, after] : ResultDifferences(defaults, config)) {
    absl::StrAppend(&text, "\n", key, "=", after);
  }
  absl::StrAppendFormat(&config.output_dir, "-%012x", XXH3_64bits(text.data(), text.size()) >> 16);
  return config;
}

}  // namespace shoal::cli
