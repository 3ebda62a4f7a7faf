#ifndef WORKER_IO_SPILL_SPILL_BUFFER_H_
#define WORKER_IO_SPILL_SPILL_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "common/base/file_descriptor.h"
#include "worker/io/spill/spill_space.h"

namespace shoal {

// The bytes of a SpillArray: on the heap while they are few, and then in a mapped file.
class SpillBuffer {
 public:
  // `space` must outlive the buffer.
  explicit SpillBuffer(SpillSpace& space) : space_(&space) {}
  SpillBuffer(SpillBuffer&& other) noexcept : space_(other.space_) { Swap(other); }
  SpillBuffer& operator=(SpillBuffer&& other) noexcept;
  ~SpillBuffer();

  void* data() const { return data_; }
  size_t capacity() const { return capacity_; }
  bool on_disk() const { return file_.has_value(); }

  // Raises the capacity to at least `bytes`, which exceeds it. The content stays, but may move.
  void Grow(size_t bytes);

 private:
  void Swap(SpillBuffer& other) noexcept;
  bool GrowOwnFile(size_t bytes);
  absl::Status MoveToNewFile(size_t bytes);
  void GrowInMemory(size_t bytes);
  void TakeOver(SpillBuffer larger);
  // Returns the capacity if the buffer is in memory only because no disk took it, and else 0.
  int64_t RefusedBytes() const;

  SpillSpace* space_;
  void* data_ = nullptr;
  size_t capacity_ = 0;
  std::optional<FileDescriptor> file_;
};

}  // namespace shoal

#endif  // WORKER_IO_SPILL_SPILL_BUFFER_H_
