#ifndef WORKER_CLIENT_PULLER_H_
#define WORKER_CLIENT_PULLER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"
#include "common/protocol/transfer.h"
#include "worker/client/overlay.h"

namespace shoal {

// Brings some chunks of a worker's weights up to date, within one term, in the order in which a
// forward pass reads them. Times are Node::awake.
class Puller {
 public:
  struct Wish {
    int64_t oldest_version;
    int64_t newest_version;  // Whole chunks of this one that are already there are not pulled.
    WireFormat format = WireFormat::kFp32;
    absl::Span<const FlatRange> unused;  // Of the flat space, rising. These may hold anything.
  };

  // `layout` and `weights`, the flat space, must outlive it. With `in_place`, chunks in shared
  // memory are not copied but shown there, as Overlay does, until the puller ends.
  Puller(const ChunkLayout& layout, const ChunkRange& chunks, absl::Span<float> weights,
         bool in_place = false);

  // `transfer` is empty.
  void Begin(const Wish& wish, Transfer transfer, absl::Duration now);
  // Nothing more is stored, but answers that are on their way are still awaited.
  void Cancel();
  // Whether a cancelled pull has nothing left on its way. Another pull that began before then
  // would add to the queue of a link that is too slow already.
  bool drained() const { return !cancelled_ || transfer_->done(); }

  std::vector<Pull> TakeDue(absl::Duration now);
  // Stores them if they are what is waited for, and returns how many bytes that was.
  int64_t Take(const Weights& weights, absl::Duration now);

  // Null until it has been begun.
  Transfer* transfer() { return transfer_ ? &*transfer_ : nullptr; }
  bool done() const { return running() && transfer_->done(); }
  // The chunks' weights before this place in the flat space have come, and stay until the next
  // Begin. 0 until a first answer has shown that the lease is still open.
  int64_t ready_until() const;
  int64_t oldest_read() const { return oldest_read_; }
  // Whether no chunk that has come has changed since, as one that is read in place can.
  bool Intact() const;

 private:
  struct Chunk {
    Packing packing;            // Of the last pull.
    int64_t held_version = -1;  // If all of it is there.
    Payload in_place;           // Empty if it was copied.
  };

  bool running() const { return transfer_ && !cancelled_; }
  Chunk& At(int chunk) { return states_[chunk - chunks_.begin]; }
  void Store(const Weights& weights);

  const ChunkLayout& layout_;
  ChunkRange chunks_;
  absl::Span<float> weights_;
  std::vector<Chunk> states_;
  std::deque<Overlay> overlays_;  // One for each chunk, or none.

  std::optional<Transfer> transfer_;
  int64_t oldest_version_ = 0;
  int64_t oldest_read_ = 0;
  bool answered_ = false;
  bool cancelled_ = false;
};

}  // namespace shoal

#endif  // WORKER_CLIENT_PULLER_H_
