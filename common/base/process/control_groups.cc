#include "common/base/process/control_groups.h"

#include <fstream>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace shoal {
namespace {

using Path = std::filesystem::path;

// Version 2 lists its one group under the empty controller.
Path GroupOf(const Path& root, std::string_view controller) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 &&
        absl::StrContains(absl::StrCat(",", fields[1], ","), absl::StrCat(",", controller, ","))) {
      return Path(fields[2]).relative_path();
    }
  }
  return {};
}

}  // namespace

std::vector<Path> ControlGroups(const Path& root, std::string_view controller,
                                std::vector<std::string_view> mounts) {
  mounts.emplace_back();  // Version 2 has one mount for all controllers.
  std::vector<Path> folders;
  for (const std::string_view mount : mounts) {
    // A container may see its own group at the top of the mount, and none of the folders below.
    for (Path group = GroupOf(root, mount.empty() ? "" : controller);;
         group = group.parent_path()) {
      folders.push_back(root / "sys/fs/cgroup" / mount / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

}  // namespace shoal
