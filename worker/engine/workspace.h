#ifndef WORKER_ENGINE_WORKSPACE_H_
#define WORKER_ENGINE_WORKSPACE_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "models/device.h"

namespace shoal {

// The memory in which one device runs its micro-batches. The device must be idle in all calls.
class Workspace {
 public:
  explicit Workspace(Device& device) : device_(&device) {}

  std::byte* memory() const { return memory_.get(); }

  // Grows to `needed` bytes, and by a margin up to `budget`. A failure leaves the workspace empty.
  absl::Status Reserve(size_t needed, size_t budget);

  // Gives up the memory, and finds by trial the most samples below `too_many` that the device has
  // room for, with some to spare for its libraries. Returns 0 if not even one fits.
  int LargestThatFits(int too_many, absl::FunctionRef<size_t(int samples)> bytes_for);

 private:
  void Release();

  Device* device_;
  DeviceMemory memory_;
  size_t bytes_ = 0;
};

}  // namespace shoal

#endif  // WORKER_ENGINE_WORKSPACE_H_
