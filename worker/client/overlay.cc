#include "worker/client/overlay.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "absl/log/check.h"

namespace shoal::worker {

bool Overlay::Map(const Payload& received) {
  void* const pages = const_cast<char*>(received.bytes().data());
  const size_t bytes = target_.size() * sizeof(float);
  const uintptr_t edges =
      reinterpret_cast<uintptr_t>(pages) | reinterpret_cast<uintptr_t>(target_.data()) | bytes;
  if (received.home().stamp == nullptr || received.size() != bytes ||
      edges % static_cast<uintptr_t>(sysconf(_SC_PAGESIZE)) != 0) {
    Clear();
    return false;
  }
  if (pages == mapped_.bytes().data()) return true;
  mapped_ = received;  // Even a failure may have unmapped the target.
  // With an old size of 0, mremap maps shared pages a second time.
  if (mremap(pages, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, target_.data()) != MAP_FAILED) {
    return true;
  }
  Clear();
  return false;
}

void Overlay::Clear() {
  if (mapped_.size() == 0) return;
  PCHECK(mmap(target_.data(), mapped_.size(), PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED)
      << "cannot take back memory that mapped a server's weights";
  mapped_ = {};
}

}  // namespace shoal::worker
