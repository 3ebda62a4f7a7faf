#ifndef WORKER_IO_SPILL_SPILL_SPACE_H_
#define WORKER_IO_SPILL_SPILL_SPACE_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/file_descriptor.h"
#include "common/base/mutex.h"

namespace shoal {

// The disks on which large arrays are kept. Their files have no names, so the system frees them
// when the process ends, however it does. What no disk takes stays in memory. Thread-safe.
class SpillSpace {
 public:
  struct Options {
    // The first folder that has room is used. One whose file system is memory is passed over.
    std::vector<std::string> folders;
    int64_t small_bytes = 1 << 20;  // An array of up to this size gets no file.
    // This much of a disk is left free, because checkpoints may need the same disk.
    int64_t disk_reserve = int64_t{1} << 30;
    int64_t memory_limit = 0;  // How many bytes that no disk takes may stay in memory.
  };

  explicit SpillSpace(Options options) : options_(std::move(options)) {}

  // The space of $TMPDIR or, without it, /var/tmp and /tmp. Its limit is half of the memory.
  static SpillSpace& OfProcess();

  // Fails, with the cause and the way out, while more than the limit is in memory. An array never
  // refuses to grow, so whoever fills one from a file calls this as it goes. The call is cheap.
  absl::Status Check() const;

 private:
  friend class SpillBuffer;

  struct File {
    FileDescriptor descriptor;
    std::string folder;
  };

  // These two allocate a file's blocks, because a write through a mapping would end the process on
  // a full disk.
  absl::StatusOr<File> CreateFile(int64_t bytes) const;
  absl::Status Extend(const File& file, int64_t from, int64_t to) const;

  // Records why bytes stay in memory, and logs the first such cause.
  void NoteRefusal(const absl::Status& cause);

  const Options options_;
  std::atomic<int64_t> refused_bytes_ = 0;  // The bytes of large arrays that no disk has taken.
  mutable Mutex mutex_;
  std::string refusal_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace shoal

#endif  // WORKER_IO_SPILL_SPILL_SPACE_H_
