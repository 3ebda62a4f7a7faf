#ifndef WORKER_BACKEND_CUDA_STAGING_H_
#define WORKER_BACKEND_CUDA_STAGING_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "worker/backend/cuda/stream.h"

namespace shoal::cuda {

// Copies between ordinary host memory and a GPU through a ring of pinned pages, since CUDA may
// block, with no deadline, in a copy of memory that is not pinned. The host waits only when the
// whole ring is in flight. Call every method from within Stream::Run.
class Staging {
 public:
  static constexpr size_t kPageBytes = size_t{2} << 20;
  static constexpr size_t kPages = 4;

  explicit Staging(Stream& stream) : stream_(stream) {}

  // Call once, before the others.
  absl::Status Open();

  // `host` may be reused as soon as this returns.
  absl::Status CopyToDevice(const void* host, size_t bytes, void* destination);
  // `host` is written by the time that the next Finish returns.
  absl::Status CopyToHost(const void* source, size_t bytes, void* host);
  // Completes the copies to the host. The stream must have been waited for.
  void Finish();

 private:
  struct Download {
    absl::Span<const std::byte> staged;
    std::byte* host;
  };
  struct Page {
    Owned<std::byte> memory;
    Event copied;  // Recorded when the page is full.
    size_t used = 0;
    std::vector<Download> downloads;
  };

  // Returns between one and `bytes` bytes of the current page.
  absl::StatusOr<absl::Span<std::byte>> Take(size_t bytes);
  static void Empty(Page& page);

  Stream& stream_;
  std::array<Page, kPages> pages_;
  size_t current_ = 0;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_STAGING_H_
