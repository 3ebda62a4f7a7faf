// The config that a run keeps in its folder.
#ifndef COMMON_CONFIG_FILE_RUN_CONFIG_H_
#define COMMON_CONFIG_FILE_RUN_CONFIG_H_

#include <string_view>

namespace shoal {

// The first line of a run's config.yaml, which tells it from a user's own file of that name.
inline constexpr std::string_view kRunConfigHeading =
    "# The config that Shoal resolved for this run.";

// Whether `yaml`, which was read from `path`, is a run's config.
inline bool IsConfigOfRun(std::string_view yaml, std::string_view path) {
  return yaml.starts_with(kRunConfigHeading) &&
         (path == "config.yaml" || path.ends_with("/config.yaml"));
}

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_RUN_CONFIG_H_
