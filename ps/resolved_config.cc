#include "ps/resolved_config.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"

namespace shoal::ps {

// The YAML is followed by each key and its origin. A NUL, which none of them holds, parts them.
std::string PackResolvedConfig(const Config& config) {
  constexpr std::string_view kNul("\0", 1);
  std::string bytes = ConfigYaml(config);
  for (const auto& [key, origin] : config.origins) absl::StrAppend(&bytes, kNul, key, kNul, origin);
  return bytes;
}

absl::StatusOr<Config> UnpackResolvedConfig(std::string_view bytes, Purpose purpose) {
  const std::vector<std::string> parts = absl::StrSplit(bytes, '\0');
  if (parts.size() % 2 == 0) return absl::InvalidArgumentError("the resolved config is cut short");
  ASSIGN_OR_RETURN(Config config, ParseConfig(parts[0], "the resolved config", {}, purpose));
  config.origins.clear();
  for (size_t i = 1; i < parts.size(); i += 2) config.origins[parts[i]] = parts[i + 1];
  return config;
}

}  // namespace shoal::ps
