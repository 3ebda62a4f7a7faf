#ifndef WORKER_TASKS_PRETRAINING_BUILD_LOCK_H_
#define WORKER_TASKS_PRETRAINING_BUILD_LOCK_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/base/file_descriptor.h"

namespace shoal::pretraining {

// A lock on building a file, held until it is destroyed or its process dies. It only saves work:
// where the file system has no locks, or keeps them for each host, several processes hold it at
// once.
class BuildLock {
 public:
  // Waits while the holder reports progress, and for `patience` after that. Meanwhile it calls
  // `waiting` with the last report, and gives up if that fails.
  static absl::StatusOr<BuildLock> Acquire(const std::string& target, absl::Duration patience,
                                           absl::FunctionRef<absl::Status(int64_t)> waiting);

  void Report(int64_t progress) const;

 private:
  explicit BuildLock(FileDescriptor file) : file_(std::move(file)) {}

  FileDescriptor file_;
};

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_BUILD_LOCK_H_
