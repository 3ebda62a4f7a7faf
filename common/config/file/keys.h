// The table of config keys: the one place that ties a key's name to its field, kind and range.
#ifndef COMMON_CONFIG_FILE_KEYS_H_
#define COMMON_CONFIG_FILE_KEYS_H_

#include <yaml-cpp/yaml.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/config/config.h"

namespace shoal {

struct ConfigKey {
  std::string_view name;  // "section.key", or "key" at the top.
  // Whether another value makes it another job, rather than the same job run another way.
  bool shapes_result;
  bool verbatim;  // See config_value::Kind.
  std::function<absl::Status(const YAML::Node&, Config&)> read;
  std::function<std::string(const Config&)> write;  // Empty if unset.
  std::function<void(Config&)> reset;               // Gives the key its default.
};

// In the order of TaskKind.
std::vector<std::string> TaskNames();
// In the order of ModelType.
std::vector<std::string> ModelTypeNames();

// In the order in which a config is written; the keys of a section stand together.
const std::vector<ConfigKey>& ConfigKeys();

// Null if there is no such key.
const ConfigKey* FindKey(std::string_view name);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_KEYS_H_
