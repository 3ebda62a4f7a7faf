#ifndef COMMON_BASE_PROCESS_CONTROL_GROUPS_H_
#define COMMON_BASE_PROCESS_CONTROL_GROUPS_H_

#include <filesystem>
#include <string_view>
#include <vector>

namespace shoal {

// The folders under `root` that may hold a limit of `controller` on this process: those of its
// control group and of the groups above it, in both versions. Some may not exist. Version 1 mounts
// the controller under one of the names in `mounts`.
std::vector<std::filesystem::path> ControlGroups(const std::filesystem::path& root,
                                                 std::string_view controller,
                                                 std::vector<std::string_view> mounts);

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_CONTROL_GROUPS_H_
