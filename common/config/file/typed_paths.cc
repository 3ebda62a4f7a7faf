#include "common/config/file/typed_paths.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/config_file.h"
#include "common/config/file/values.h"

namespace shoal {
namespace {

// Why `name`, which is one part of a path, was hardly meant as it stands; empty if it was.
std::string_view Doubt(std::string_view name) {
  if (std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return "has a line break or a tab, which a backslash makes within double quotes; write the "
           "path on one line, with /";
  }
  const auto word_follows = [name](size_t at) {
    return at + 1 < name.size() && absl::ascii_isalpha(name[at + 1]);
  };
  const size_t dollar = name.find('$');
  const bool variable = absl::StrContains(name, "${") ||
                        (dollar != std::string_view::npos && word_follows(dollar)) ||
                        (name.starts_with('~') && word_follows(0));
  if (!variable) return "";
  return "is not expanded in a config's file; write the path out, or give the key on the command "
         "line, where the shell expands it";
}

absl::Status CheckFolder(const Config& config, std::string_view key, const std::string& folder) {
  const auto origin = config.origins.find(key);
  if (origin == config.origins.end() || origin->second == kCommandLine) return absl::OkStatus();
  std::filesystem::path so_far;
  for (const std::filesystem::path& part : std::filesystem::path(folder)) {
    so_far /= part;
    const std::string_view doubt = Doubt(part.native());
    if (doubt.empty() || PathExists(so_far)) continue;
    return config_value::Invalid(config.Place(key), ": ", Quoted(part.native()), " ", doubt);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFoldersToCreate(const Config& config) {
  RETURN_IF_ERROR(CheckFolder(config, "output_dir", config.output_dir));
  return CheckFolder(config, "data.cache_dir", config.data.cache_dir);
}

}  // namespace shoal
