#include "worker/io/spill/spill_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "common/base/status_macros.h"
#include "common/base/system_failure.h"

namespace shoal {

SpillBuffer& SpillBuffer::operator=(SpillBuffer&& other) noexcept {
  SpillBuffer taken(std::move(other));
  Swap(taken);
  return *this;
}

SpillBuffer::~SpillBuffer() {
  space_->refused_bytes_ -= RefusedBytes();
  if (on_disk()) {
    munmap(data_, capacity_);
  } else {
    std::free(data_);
  }
}

void SpillBuffer::Grow(size_t bytes) {
  // A file grows without a copy, so it can take smaller steps and waste less of the disk.
  bytes = std::max(bytes, capacity_ + (on_disk() ? capacity_ / 8 : capacity_ / 2));
  if (std::cmp_greater(bytes, space_->options_.small_bytes)) {
    if (on_disk() && GrowOwnFile(bytes)) return;
    const absl::Status moved = MoveToNewFile(bytes);
    if (moved.ok()) return;
    space_->NoteRefusal(moved);
  }
  GrowInMemory(bytes);
}

void SpillBuffer::Swap(SpillBuffer& other) noexcept {
  std::swap(space_, other.space_);
  std::swap(data_, other.data_);
  std::swap(capacity_, other.capacity_);
  file_.swap(other.file_);
}

bool SpillBuffer::GrowOwnFile(size_t bytes) {
  if (!space_->Extend(*file_, /*folder=*/"", capacity_, bytes).ok()) return false;
  // ThreadSanitizer does not follow mremap, so the file is mapped anew.
  void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_->number(), 0);
  if (data == MAP_FAILED) return false;
  munmap(std::exchange(data_, data), std::exchange(capacity_, bytes));
  return true;
}

absl::Status SpillBuffer::MoveToNewFile(size_t bytes) {
  ASSIGN_OR_RETURN(FileDescriptor file, space_->CreateFile(bytes));
  void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0);
  if (data == MAP_FAILED) return SystemFailure("a temporary file", "map", errno);
  SpillBuffer larger(*space_);
  larger.data_ = data;
  larger.capacity_ = bytes;
  larger.file_.emplace(std::move(file));
  TakeOver(std::move(larger));
  return absl::OkStatus();
}

void SpillBuffer::GrowInMemory(size_t bytes) {
  SpillBuffer larger(*space_);
  larger.data_ = std::malloc(bytes);
  if (larger.data_ == nullptr) throw std::bad_alloc();
  larger.capacity_ = bytes;
  space_->refused_bytes_ += larger.RefusedBytes();
  TakeOver(std::move(larger));
}

void SpillBuffer::TakeOver(SpillBuffer larger) {
  if (capacity_ > 0) std::memcpy(larger.data_, data_, capacity_);
  Swap(larger);
}

int64_t SpillBuffer::RefusedBytes() const {
  const auto bytes = static_cast<int64_t>(capacity_);
  return on_disk() || bytes <= space_->options_.small_bytes ? 0 : bytes;
}

}  // namespace shoal
