#ifndef PS_CHECKPOINT_CHECKPOINT_WRITER_H_
#define PS_CHECKPOINT_CHECKPOINT_WRITER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "common/base/mutex.h"
#include "common/protocol/payload.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/index.h"

namespace shoal::ps {

// Writes one checkpoint into the run's folder, on a thread of its own. It appears under its
// name whole and synced, or not at all, and only then are those beyond checkpoint.keep removed.
// No method waits for the disk.
class CheckpointWriter {
 public:
  CheckpointWriter(Index index, FolderLocator locate);
  // Gives up, unless End has been called, and waits for the thread.
  ~CheckpointWriter() { End(/*whole=*/false); }

  // `chunk` may be a bucket's number.
  void Add(int chunk, Payload state);
  // Only the first call counts. Unless `whole`, the outcome is Cancelled.
  void End(bool whole);

  int64_t queued_bytes();
  std::optional<absl::Status> outcome();

 private:
  // Waits for the next chunk. Returns nothing once there will be no more.
  std::optional<std::pair<int, Payload>> Next();
  absl::Status WriteAndPublish();
  absl::Status Write(const std::string& folder);
  absl::Status Publish(const std::string& folder) const;

  const Index index_;
  const FolderLocator locate_;

  Mutex mutex_;
  CondVar changed_;
  std::deque<std::pair<int, Payload>> queue_ ABSL_GUARDED_BY(mutex_);
  int64_t queued_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<bool> whole_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_CHECKPOINT_WRITER_H_
