#include "worker/backend/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "common/base/status_macros.h"
#include "worker/backend/cuda/errors.h"

namespace shoal::cuda {

absl::Status Staging::Open() {
  for (Page& page : pages_) {
    ASSIGN_OR_RETURN(page.memory, stream_.AllocatePinned(kPageBytes));
    ASSIGN_OR_RETURN(page.copied, stream_.MakeEvent());
  }
  return absl::OkStatus();
}

absl::Status Staging::CopyToDevice(const void* host, size_t bytes, void* destination) {
  for (size_t done = 0; done < bytes;) {
    ASSIGN_OR_RETURN(const absl::Span<std::byte> staged, Take(bytes - done));
    std::memcpy(staged.data(), static_cast<const std::byte*>(host) + done, staged.size());
    RETURN_IF_ERROR(
        ToStatus(cudaMemcpyAsync(static_cast<std::byte*>(destination) + done, staged.data(),
                                 staged.size(), cudaMemcpyHostToDevice, stream_.handle()),
                 "a copy to the GPU"));
    done += staged.size();
  }
  return absl::OkStatus();
}

absl::Status Staging::CopyToHost(const void* source, size_t bytes, void* host) {
  for (size_t done = 0; done < bytes;) {
    ASSIGN_OR_RETURN(const absl::Span<std::byte> staged, Take(bytes - done));
    RETURN_IF_ERROR(
        ToStatus(cudaMemcpyAsync(staged.data(), static_cast<const std::byte*>(source) + done,
                                 staged.size(), cudaMemcpyDeviceToHost, stream_.handle()),
                 "a copy from the GPU"));
    pages_[current_].downloads.push_back({staged, static_cast<std::byte*>(host) + done});
    done += staged.size();
  }
  return absl::OkStatus();
}

void Staging::Finish() {
  // Oldest first, so that of two copies to one place the later wins.
  for (size_t age = 1; age <= kPages; ++age) Empty(pages_[(current_ + age) % kPages]);
}

absl::StatusOr<absl::Span<std::byte>> Staging::Take(size_t bytes) {
  if (pages_[current_].used == kPageBytes) {
    stream_.RecordEvent(pages_[current_].copied);
    RETURN_IF_ERROR(stream_.status());
    current_ = (current_ + 1) % kPages;
    if (pages_[current_].used > 0) RETURN_IF_ERROR(stream_.WaitFor(pages_[current_].copied));
    Empty(pages_[current_]);
  }
  Page& page = pages_[current_];
  const absl::Span<std::byte> taken(page.memory.get() + page.used,
                                    std::min(bytes, kPageBytes - page.used));
  page.used += taken.size();
  return taken;
}

void Staging::Empty(Page& page) {
  for (const Download& download : page.downloads) {
    std::memcpy(download.host, download.staged.data(), download.staged.size());
  }
  page.downloads.clear();
  page.used = 0;
}

}  // namespace shoal::cuda
