#include "common/base/process/free_memory.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "common/base/process/control_groups.h"

namespace shoal {
namespace {

using Path = std::filesystem::path;

constexpr int64_t kKibibyte = 1024;
// Version 1 of control groups writes a number near 2^63 where there is no limit.
constexpr int64_t kUnlimited = int64_t{1} << 60;

// The names that one version of control groups uses.
struct MemoryFiles {
  std::string_view limit;
  std::string_view usage;
  std::string_view prefix;  // Begins the lines of memory.stat that include the groups below.
};
constexpr std::array kMemoryFiles = {
    MemoryFiles{"memory.max", "memory.current", ""},
    MemoryFiles{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}};

// The number after `label` in the first line that begins with it. Returns nothing for a word, such
// as "max" or "unlimited".
std::optional<int64_t> NumberIn(const Path& file, std::string_view label = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(label)) continue;
    int64_t number = 0;
    if (std::istringstream(line.substr(label.size())) >> number && number < kUnlimited) {
      return number;
    }
    break;
  }
  return std::nullopt;
}

std::optional<int64_t> RoomInGroup(const Path& folder, const MemoryFiles& files) {
  const std::optional<int64_t> limit = NumberIn(folder / files.limit);
  if (!limit) return std::nullopt;
  int64_t room = *limit - NumberIn(folder / files.usage).value_or(0);
  // The kernel drops the cached pages of files, such as a checkpoint's, before it kills a process.
  for (const std::string_view cache : {"active_file ", "inactive_file "}) {
    room += NumberIn(folder / "memory.stat", absl::StrCat(files.prefix, cache)).value_or(0);
  }
  return room;
}

std::optional<int64_t> RoomUnderLimit(const Path& root, std::string_view limit_label,
                                      std::string_view usage_label) {
  const std::optional<int64_t> limit = NumberIn(root / "proc/self/limits", limit_label);
  if (!limit) return std::nullopt;
  return *limit - kKibibyte * NumberIn(root / "proc/self/status", usage_label).value_or(0);
}

}  // namespace

std::optional<int64_t> FreeMemory(const Path& root) {
  std::optional<int64_t> least;
  const auto bound_by = [&](std::optional<int64_t> room) {
    if (room) least = std::clamp<int64_t>(*room, 0, least.value_or(kUnlimited));
  };
  if (const std::optional<int64_t> available = NumberIn(root / "proc/meminfo", "MemAvailable:")) {
    bound_by(*available * kKibibyte);
  }
  for (const Path& folder : ControlGroups(root, "memory", {"memory"})) {
    for (const MemoryFiles& files : kMemoryFiles) bound_by(RoomInGroup(folder, files));
  }
  bound_by(RoomUnderLimit(root, "Max address space", "VmSize:"));
  bound_by(RoomUnderLimit(root, "Max data size", "VmData:"));
  return least;
}

}  // namespace shoal
