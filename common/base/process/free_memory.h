#ifndef COMMON_BASE_PROCESS_FREE_MEMORY_H_
#define COMMON_BASE_PROCESS_FREE_MEMORY_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace shoal {

// The bytes that this process could still get without swapping: the least of what the machine has
// available, what its control groups allow beyond the memory that they cannot reclaim, and the room
// under `ulimit -v` and `ulimit -d`. Reads /proc and /sys under `root`, and returns nothing if they
// show no bound.
std::optional<int64_t> FreeMemory(const std::filesystem::path& root = "/");

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_FREE_MEMORY_H_
