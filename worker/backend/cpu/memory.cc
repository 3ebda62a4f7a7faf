#include "worker/backend/cpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_format.h"
#include "common/base/status_macros.h"

namespace shoal::cpu {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kHugePage = size_t{2} << 20;

size_t PhysicalBytes() {
  return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

absl::StatusOr<DeviceMemory> Allocate(size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (bytes > PhysicalBytes() ||
      posix_memalign(&memory, huge ? kHugePage : kAlignment, std::max<size_t>(bytes, 1)) != 0) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "out of memory: cannot allocate %.1f MB on a machine with %.0f MB",
        static_cast<double>(bytes) / 1e6, static_cast<double>(PhysicalBytes()) / 1e6));
  }
  // Products stride through many pages at once. This is only advice, so a refusal does no harm.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return DeviceMemory(static_cast<std::byte*>(memory), [](std::byte* p) { std::free(p); });
}

absl::StatusOr<DeviceMemory> BorrowOrAllocate(std::byte* lent, size_t bytes) {
  if (lent == nullptr || bytes > PhysicalBytes()) return Allocate(bytes);
  return DeviceMemory(lent, [](std::byte* /*memory*/) {});
}

absl::StatusOr<std::byte*> Scratch::Reserve(size_t bytes) {
  if (bytes > capacity_) {
    memory_.reset();
    capacity_ = 0;
    ASSIGN_OR_RETURN(memory_, Allocate(bytes));
    capacity_ = bytes;
  }
  return memory_.get();
}

}  // namespace shoal::cpu
