// The table of config keys: the one place that ties a key's name to its field, kind and range.
#ifndef COMMON_CONFIG_FILE_KEYS_H_
#define COMMON_CONFIG_FILE_KEYS_H_

#include <string>
#include <string_view>
#include <vector>

#include "common/base/status_macros.h"
#include "common/config/file/values.h"
#include "common/config/task_spec.h"

namespace shoal {

// `field` takes a Config, const or not, and returns a reference to the key's value in it.
template <typename Field, typename T>
ConfigKey MakeKey(std::string_view name, Field field, KeyEffect effect,
                  const config_value::Kind<T>& kind) {
  return {name,
          effect,
          kind.verbatim,
          [=](const YAML::Node& node, Config& config) -> absl::Status {
            ASSIGN_OR_RETURN(field(config), kind.read(node));
            return absl::OkStatus();
          },
          [=](const Config& config) { return kind.write(field(config)); },
          [=](Config& config) {
            const Config defaults;
            field(config) = field(defaults);
          }};
}

// A key for TaskSpec::own_keys, whose value is `member` of the task's settings.
template <typename Settings, typename T>
ConfigKey TaskKey(std::string_view name, T Settings::* member, KeyEffect effect,
                  const config_value::Kind<T>& kind) {
  const auto field = [member](auto& config) -> auto& {
    return config.task_settings.template Of<Settings>().*member;
  };
  return MakeKey(name, field, effect, kind);
}

// Every key, the tasks' too, in the order in which a config is written. The keys of a section stand
// together.
const std::vector<ConfigKey>& ConfigKeys();

// Returns null if there is no such key.
const ConfigKey* FindKey(std::string_view name);

// Whether another value of one of the keys `names` may alter that aspect of a run.
bool AnyKeyAlters(const std::vector<std::string>& names, bool ChangeScope::* aspect);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_KEYS_H_
