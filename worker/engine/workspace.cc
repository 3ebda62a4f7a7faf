#include "worker/engine/workspace.h"

#include <algorithm>
#include <ranges>

#include "common/base/status_macros.h"

namespace shoal {

absl::Status Workspace::Reserve(size_t needed, size_t budget) {
  if (needed <= bytes_) return absl::OkStatus();
  Release();
  // Token counts vary, and with no margin each new maximum would allocate again.
  size_t bytes = std::max(needed, std::min(needed + needed / 4, budget));
  absl::StatusOr<DeviceMemory> memory = device_->Allocate(bytes);
  if (!memory.ok() && bytes > needed) {
    bytes = needed;
    memory = device_->Allocate(bytes);
  }
  ASSIGN_OR_RETURN(memory_, std::move(memory));
  bytes_ = bytes;
  return absl::OkStatus();
}

int Workspace::LargestThatFits(int too_many, absl::FunctionRef<size_t(int)> bytes_for) {
  Release();
  const auto sizes = std::views::iota(1, too_many);
  const auto first_failure = std::ranges::partition_point(sizes, [&](int samples) {
    const size_t bytes = bytes_for(samples);
    return device_->Allocate(bytes + bytes / 4).ok();
  });
  return static_cast<int>(first_failure - sizes.begin());
}

void Workspace::Release() {
  memory_.reset();
  bytes_ = 0;
}

}  // namespace shoal
