// The settings that a script gives to shoal.join, which are a JSON object with a config's keys.
// Every error is InvalidArgument, and names the key and where it was set.
#ifndef COMMON_CONFIG_FILE_SCRIPT_SETTINGS_H_
#define COMMON_CONFIG_FILE_SCRIPT_SETTINGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal {

// The origin of a key that a script has set.
inline constexpr std::string_view kScriptConfig = "the script's config";

// Returns the job of a script's `settings`, which `overrides` outrank; each is KEY=VALUE. The
// model's type is external. An output_dir that neither sets is `default_output_dir`, and has no
// origin.
absl::StatusOr<Config> ParseScriptConfig(std::string_view settings,
                                         const std::vector<std::string>& overrides,
                                         const std::string& default_output_dir);

// Reads `overrides` before the settings are known. Their combination is not checked.
absl::StatusOr<Config> ParseOverridesAlone(const std::vector<std::string>& overrides);

// Refuses a script whose `settings` would train another model than `job` does. A key that the job's
// file or command line has set outranks the script's, and is no such difference.
absl::Status CheckScriptSettings(const Config& job, std::string_view settings);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_SCRIPT_SETTINGS_H_
