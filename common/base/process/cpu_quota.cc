#include "common/base/process/cpu_quota.h"

#include <fstream>
#include <string>
#include <string_view>
#include <vector>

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

// A group without a quota has "max" in version 2, and -1 in version 1.
std::optional<int64_t> QuotaIn(const Path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(folder / "cpu.max") >> quota >> period;
  std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
  std::ifstream(folder / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

}  // namespace

std::optional<int64_t> CpuQuota(const Path& root) {
  std::optional<int64_t> tightest;
  for (const std::string_view mount : {"", "cpu", "cpu,cpuacct"}) {
    // A container may see its own group at the top of the mount, and none of the folders below.
    for (Path group = GroupOf(root, mount.empty() ? "" : "cpu");; group = group.parent_path()) {
      const std::optional<int64_t> quota = QuotaIn(root / "sys/fs/cgroup" / mount / group);
      if (quota && (!tightest || *quota < *tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace shoal
