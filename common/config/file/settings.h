// From a config's text and its overrides to the keys that they set, whose values are not read yet.
#ifndef COMMON_CONFIG_FILE_SETTINGS_H_
#define COMMON_CONFIG_FILE_SETTINGS_H_

#include <yaml-cpp/yaml.h>

#include <map>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal {

// The fields of this key are set one by one, so that each has its own place and can be overridden
// alone.
inline constexpr std::string_view kModelConfig = "model.config";

struct Setting {
  YAML::Node value;  // Null means the default.
  std::string origin;
};
using Settings = std::map<std::string, Setting, std::less<>>;

// Whether the key `name` belongs to `section`.
bool IsInside(std::string_view name, std::string_view section);

// Refuses a key that is unknown or is set twice.
absl::StatusOr<Settings> ReadFileSettings(std::string_view text, std::string_view source);

// Lets `text`, which is KEY=VALUE, outrank `settings`. An empty section empties all its keys.
absl::Status ApplyOverride(const std::string& text, Settings& settings);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_SETTINGS_H_
