#ifndef PS_CHECKPOINT_CHUNK_QUEUE_H_
#define PS_CHECKPOINT_CHUNK_QUEUE_H_

#include <cstddef>
#include <utility>
#include <vector>

#include "common/base/mutex.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// Passes chunks between a node and a thread that works on files. Thread-safe.
class ChunkQueue {
 public:
  // Whether so much is waiting that no more should be added.
  bool Full() {
    const MutexLock lock(mutex_);
    return bytes_ >= kMostBytes;
  }

  // Does nothing once the queue is closed.
  void Add(ChunkState state) {
    const MutexLock lock(mutex_);
    if (closed_) return;
    bytes_ += state.values.size();
    states_.push_back(std::move(state));
    changed_.notify_all();
  }

  std::vector<ChunkState> Take() {
    const MutexLock lock(mutex_);
    bytes_ = 0;
    changed_.notify_all();
    return std::exchange(states_, {});
  }

  // Ends all waiting. What has been added can still be taken.
  void Close() {
    const MutexLock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  // Returns false once the queue is closed and empty.
  bool AwaitChunks() {
    const MutexLock lock(mutex_);
    while (!closed_ && states_.empty()) changed_.wait(mutex_);
    return !states_.empty();
  }

  // Returns false once the queue is closed.
  bool AwaitRoom() {
    const MutexLock lock(mutex_);
    while (!closed_ && bytes_ >= kMostBytes) changed_.wait(mutex_);
    return !closed_;
  }

 private:
  static constexpr size_t kMostBytes = 12 << 20;

  Mutex mutex_;
  CondVar changed_;
  std::vector<ChunkState> states_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_CHUNK_QUEUE_H_
