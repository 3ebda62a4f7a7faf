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
#include "common/config/file/run_config.h"
#include "common/config/file/values.h"

namespace shoal {
namespace {

constexpr int64_t kMaxConfigBytes = 1 << 20;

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

absl::StatusOr<std::string> ReadYaml(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMaxConfigBytes));
  std::string yaml;
  RETURN_IF_ERROR(TextDecoder(path, std::nullopt).Decode(bytes, /*last=*/true, yaml).status());
  return yaml;
}

bool SetsOutputDir(const std::vector<std::string>& overrides) {
  return std::ranges::any_of(
      overrides, [](const std::string& word) { return word.starts_with("output_dir="); });
}

// The path of the config that a user calls `name`: that file if there is one, else a config that
// came with the programs, such as "quickstart" or "study/convnet", else that of a run's folder.
absl::StatusOr<std::string> FindConfig(const std::string& name,
                                       const std::vector<std::string>& overrides) {
  if (PathExists(name) && !IsDirectory(name)) return name;
  std::string inside = std::filesystem::path(name) / "config.yaml";
  const bool is_run = IsDirectory(name) && IsConfigOfRun(ReadYaml(inside).value_or(""), inside);
  const std::string folder = InstalledPath("share/shoal/configs");
  const std::set<std::string> names = NamesIn(folder);
  if (names.contains(name)) {
    if (!is_run || SetsOutputDir(overrides)) return absl::StrCat(folder, "/", name, ".yaml");
    return config_value::Invalid(Quoted(name), " is both a shipped config and a run's folder; ",
                                 "write ./", name, " for the run, or set output_dir");
  }
  if (is_run) return inside;
  if (IsDirectory(name)) {
    return config_value::Invalid(Printable(name), " is a folder without a config.yaml that Shoal ",
                                 "wrote; give a config's file, or the output_dir of a run");
  }
  // What was meant as a path gets the reader's own error.
  if (names.empty() || name.find_first_of("./") != std::string::npos) return name;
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

}  // namespace

absl::StatusOr<Config> LoadConfig(const std::string& name,
                                  const std::vector<std::string>& overrides, Purpose purpose) {
  ASSIGN_OR_RETURN(const std::string path, FindConfig(name, overrides));
  ASSIGN_OR_RETURN(const std::string yaml, ReadYaml(path));
  ASSIGN_OR_RETURN(Config config, ParseConfig(yaml, path, overrides, purpose));
  // A run's config.yaml says where the run was begun. That is obeyed only by training from the file
  // itself, whose output_dir may have been edited in order to start another run.
  const std::filesystem::path folder = std::filesystem::path(path).replace_filename(".");
  const bool stands_for_run =
      path != name || (purpose != Purpose::kTrain && PathExists(folder / ".job.json"));
  if (IsConfigOfRun(yaml, path) && stands_for_run && !SetsOutputDir(overrides)) {
    ASSIGN_OR_RETURN(config.output_dir, config_value::Path().read(YAML::Node(folder.string())));
  }
  RETURN_IF_ERROR(CheckFoldersToCreate(config));
  return config;
}

}  // namespace shoal
