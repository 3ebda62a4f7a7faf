#include "common/config/file/shipped.h"

#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/installation.h"
#include "common/base/text.h"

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

}  // namespace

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

}  // namespace shoal
