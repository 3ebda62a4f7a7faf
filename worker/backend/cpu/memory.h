#ifndef WORKER_BACKEND_CPU_MEMORY_H_
#define WORKER_BACKEND_CPU_MEMORY_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "models/device.h"

namespace shoal::cpu {

// Implements Device::Allocate. Refuses more than the machine has, which the kernel might promise
// and then kill the process for using.
absl::StatusOr<DeviceMemory> Allocate(size_t bytes);

// Returns `lent`, which is never freed, or allocates if `lent` is null.
absl::StatusOr<DeviceMemory> BorrowOrAllocate(std::byte* lent, size_t bytes);

// Memory that an operation needs only while it runs.
class Scratch {
 public:
  // Grows if need be. The content is undefined, and earlier results become invalid.
  absl::StatusOr<std::byte*> Reserve(size_t bytes);

 private:
  DeviceMemory memory_;
  size_t capacity_ = 0;
};

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_MEMORY_H_
