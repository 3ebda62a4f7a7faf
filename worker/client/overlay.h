#ifndef WORKER_CLIENT_OVERLAY_H_
#define WORKER_CLIENT_OVERLAY_H_

#include "absl/types/span.h"
#include "common/protocol/payload.h"

namespace shoal::worker {

// Maps a server's shared pages over some of this process's own, so that chunks that lie anywhere in
// several servers form one flat space with no copy. Another thread may read the target while Clear
// or the destructor runs, but not while Map does.
class Overlay {
 public:
  // `target` is ordinary memory that no device has pinned. It must outlive the overlay.
  explicit Overlay(absl::Span<float> target) : target_(target) {}
  Overlay(const Overlay&) = delete;
  Overlay& operator=(const Overlay&) = delete;
  ~Overlay() { Clear(); }

  // Makes the target read-only and the same memory as `received`. False, with the target as after
  // Clear, unless both are the same number of whole pages and `received` has a stamp.
  bool Map(const Payload& received);

  // Makes the target writable again. If pages were mapped there, its content is lost.
  void Clear();

 private:
  absl::Span<float> target_;
  Payload mapped_;  // Holding the payload keeps its address from being reused.
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_OVERLAY_H_
