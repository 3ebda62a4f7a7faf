#ifndef WORKER_IO_SPILL_SPILL_BUFFER_H_
#define WORKER_IO_SPILL_SPILL_BUFFER_H_

#include <cstddef>
#include <optional>

#include "absl/status/status.h"
#include "worker/io/spill/spill_space.h"

namespace shoal {

// The bytes of a SpillArray: on the heap while they are few, and then in a mapped file. If the
// disk fills up, the file keeps what it has, and only the rest lies in memory behind it.
class SpillBuffer {
 public:
  // `space` must outlive the buffer.
  explicit SpillBuffer(SpillSpace& space) : space_(&space) {}
  SpillBuffer(SpillBuffer&& other) noexcept : space_(other.space_) { Swap(other); }
  SpillBuffer& operator=(SpillBuffer&& other) noexcept;
  ~SpillBuffer();

  void* data() const { return data_; }
  size_t capacity() const { return capacity_; }
  bool on_disk() const { return file_bytes_ > 0 && file_bytes_ == capacity_; }

  // Raises the capacity to at least `bytes`, which exceeds it. The content stays, but may move.
  void Grow(size_t bytes);

 private:
  void Swap(SpillBuffer& other) noexcept;
  absl::Status GrowOnDisk(size_t bytes);
  void GrowInMemory(size_t bytes);
  void GrowOnHeap(size_t bytes);
  // Moves to `data`, whose first `file_bytes` are mapped from the file.
  void MoveTo(void* data, size_t capacity, size_t file_bytes);
  void Release();
  bool IsSmall(size_t bytes) const;

  SpillSpace* space_;
  void* data_ = nullptr;
  size_t capacity_ = 0;
  std::optional<SpillSpace::File> file_;
  size_t file_bytes_ = 0;
};

}  // namespace shoal

#endif  // WORKER_IO_SPILL_SPILL_BUFFER_H_
