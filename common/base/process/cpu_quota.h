#ifndef COMMON_BASE_PROCESS_CPU_QUOTA_H_
#define COMMON_BASE_PROCESS_CPU_QUOTA_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace shoal {

// The tightest CPU quota of this process's control group and of those above it, in cores and
// rounded up. Reads both versions of control groups, from /proc and /sys under `root`.
std::optional<int64_t> CpuQuota(const std::filesystem::path& root = "/");

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_CPU_QUOTA_H_
