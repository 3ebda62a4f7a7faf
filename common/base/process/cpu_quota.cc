#include "common/base/process/cpu_quota.h"

#include <fstream>

#include "common/base/process/control_groups.h"

namespace shoal {
namespace {

// A group without a quota has "max" in version 2, and -1 in version 1.
std::optional<int64_t> QuotaIn(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(folder / "cpu.max") >> quota >> period;
  std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
  std::ifstream(folder / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::nullopt;
  return (quota - 1) / period + 1;
}

}  // namespace

std::optional<int64_t> CpuQuota(const std::filesystem::path& root) {
  std::optional<int64_t> tightest;
  for (const std::filesystem::path& folder : ControlGroups(root, "cpu", {"cpu", "cpu,cpuacct"})) {
    const std::optional<int64_t> quota = QuotaIn(folder);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

}  // namespace shoal
