#include "worker/io/spill/spill_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <new>
#include <utility>

#include "common/base/status_macros.h"
#include "common/base/system_failure.h"

namespace shoal {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

}  // namespace

SpillBuffer& SpillBuffer::operator=(SpillBuffer&& other) noexcept {
  SpillBuffer taken(std::move(other));
  Swap(taken);
  return *this;
}

SpillBuffer::~SpillBuffer() { Release(); }

void SpillBuffer::Grow(size_t bytes) {
  // A file grows without a copy, so it can take smaller steps and waste less of the disk.
  bytes = std::max(bytes, capacity_ + (file_ ? capacity_ / 8 : capacity_ / 2));
  if (IsSmall(bytes)) return GrowOnHeap(bytes);
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  bytes = (bytes + page - 1) / page * page;
  if (const absl::Status status = GrowOnDisk(bytes); !status.ok()) {
    space_->NoteRefusal(status);
    GrowInMemory(bytes);
  }
}

void SpillBuffer::Swap(SpillBuffer& other) noexcept {
  std::swap(space_, other.space_);
  std::swap(data_, other.data_);
  std::swap(capacity_, other.capacity_);
  file_.swap(other.file_);
  std::swap(file_bytes_, other.file_bytes_);
}

absl::Status SpillBuffer::GrowOnDisk(size_t bytes) {
  if (file_) {
    RETURN_IF_ERROR(space_->Extend(*file_, file_bytes_, bytes));
  } else {
    ASSIGN_OR_RETURN(file_, space_->CreateFile(bytes));
  }
  // ThreadSanitizer does not follow mremap, so the file is mapped anew.
  void* const data = mmap(nullptr, bytes, kReadWrite, MAP_SHARED, file_->descriptor.number(), 0);
  if (data == MAP_FAILED) return SystemFailure(file_->folder, "map a file", errno);
  MoveTo(data, bytes, bytes);
  return absl::OkStatus();
}

void SpillBuffer::GrowInMemory(size_t bytes) {
  void* data = mmap(nullptr, bytes, kReadWrite, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data != MAP_FAILED && file_bytes_ > 0) {
    data =
        mmap(data, file_bytes_, kReadWrite, MAP_SHARED | MAP_FIXED, file_->descriptor.number(), 0);
  }
  if (data == MAP_FAILED) throw std::bad_alloc();
  MoveTo(data, bytes, file_bytes_);
}

void SpillBuffer::GrowOnHeap(size_t bytes) { MoveTo(operator new(bytes), bytes, 0); }

void SpillBuffer::MoveTo(void* data, size_t capacity, size_t file_bytes) {
  std::copy(static_cast<char*>(data_) + file_bytes_, static_cast<char*>(data_) + capacity_,
            static_cast<char*>(data) + file_bytes_);
  Release();
  data_ = data;
  capacity_ = capacity;
  file_bytes_ = file_bytes;
  if (!IsSmall(capacity_)) space_->refused_bytes_ += static_cast<int64_t>(capacity_ - file_bytes_);
}

void SpillBuffer::Release() {
  if (IsSmall(capacity_)) return operator delete(data_);
  munmap(data_, capacity_);
  space_->refused_bytes_ -= static_cast<int64_t>(capacity_ - file_bytes_);
}

bool SpillBuffer::IsSmall(size_t bytes) const {
  return std::cmp_less_equal(bytes, space_->options_.small_bytes);
}

}  // namespace shoal
