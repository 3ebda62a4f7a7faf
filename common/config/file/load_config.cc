// The part of config_file.h that looks at the file system.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/installation.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/base/text_decoder.h"
#include "common/config/config.h"
#include "common/config/file/config_file.h"
#include "common/config/file/values.h"

namespace shoal {
namespace {

std::set<std::string> NamesIn(const std::filesystem::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() != ".yaml") continue;
    names.insert(entry->path().lexically_relative(folder).replace_extension());
  }
  return names;
}

// The path of the config that a user calls `name`: that file if there is one, else a config that
// came with the programs, such as "quickstart" or "study/convnet".
absl::StatusOr<std::string> FindConfig(const std::string& name) {
  if (PathExists(name) && !IsDirectory(name)) return name;
  const std::string folder = InstalledPath("share/shoal/configs");
  const std::set<std::string> names = NamesIn(folder);
  if (names.contains(name)) return absl::StrCat(folder, "/", name, ".yaml");
  // What was meant as a path gets the reader's own error.
  if (names.empty() || PathExists(name) || name.find_first_of("./") != std::string::npos) {
    return name;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(name), " is neither a file nor a shipped config: ", absl::StrJoin(names, ", ")));
}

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

// Refuses a folder that the job would create under a name that the config's author did not mean,
// such as one with a shell's variable in it. Paths that are read need no such check, since they are
// not found. A path from the command line has been through a shell, and is taken as it is.
absl::Status CheckFoldersToCreate(const Config& config) {
  RETURN_IF_ERROR(CheckFolder(config, "output_dir", config.output_dir));
  return CheckFolder(config, "data.cache_dir", config.data.cache_dir);
}

constexpr int64_t kMaxConfigBytes = 1 << 20;

}  // namespace

absl::StatusOr<Config> LoadConfig(const std::string& name,
                                  const std::vector<std::string>& overrides, Purpose purpose) {
  ASSIGN_OR_RETURN(const std::string path, FindConfig(name));
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxConfigBytes));
  std::string yaml;
  RETURN_IF_ERROR(TextDecoder(path, std::nullopt).Decode(bytes, /*last=*/true, yaml).status());
  ASSIGN_OR_RETURN(Config config, ParseConfig(yaml, path, overrides, purpose));
  RETURN_IF_ERROR(CheckFoldersToCreate(config));
  return config;
}

}  // namespace shoal
