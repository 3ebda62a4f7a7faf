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

namespace shoal::worker {

// What a worker does with whole fp32 chunks that lie in a server's shared memory. Async jobs always
// copy. Weights that are not copied can change under a lease that is no longer needed.
enum class WeightsAccess {
  kCopy,
  // Maps them into the flat space, which must be ordinary memory that no device has pinned.
  kInPlace,
  // Leaves them where they are, and their part of the flat space undefined.
  kBorrow,
};

struct BorrowedChunk {
  int64_t offset;  // In the flat space.
  Payload values;
};

// Brings some chunks of a worker's weights up to date, within one term, in the order in which a
// forward pass reads them. Times are Node::awake.
class Puller {
 public:
  struct Request {
    int64_t oldest_version;
    int64_t newest_version;  // A chunk that is held whole at this version is not pulled.
    WireFormat format = WireFormat::kFp32;
    absl::Span<const FlatRange> unused;  // Rising ranges that are left undefined.
    // A shard drops a push that comes before its step is open there, and only the answer to a pull
    // shows that it is. So if the number of shards is given, each one whose chunks are all unused
    // gets a probe, which is a pull of no values.
    int shards = 0;
    // Whether `unused` must not be written. Otherwise int8 pulls a whole chunk if that is cheaper.
    bool keeps_unused = false;
  };

  // `layout` and `weights`, the flat space, must outlive the puller. Chunks that are in place
  // stay mapped there, with an Overlay, until the puller ends.
  Puller(const ChunkLayout& layout, const ChunkRange& chunks, absl::Span<float> weights,
         WeightsAccess access = WeightsAccess::kCopy);

  // Starts a pull, which `transfer` paces. That must have no chunks yet.
  void Begin(const Request& request, Transfer transfer, absl::Duration now);
  // Nothing more is stored, but answers that are on their way are still awaited.
  void Cancel();
  // Whether a cancelled pull has nothing left on its way. Another pull that began before then
  // would add to the queue of a link that is too slow already.
  bool drained() const { return !cancelled_ || transfer_->done(); }

  std::vector<Pull> TakeDue(absl::Duration now);
  // Stores `weights` if they are awaited, and returns the number of bytes stored.
  int64_t Take(const Weights& weights, absl::Duration now);

  // Null until the first Begin.
  Transfer* transfer() { return transfer_ ? &*transfer_ : nullptr; }
  bool done() const { return running() && transfer_->done(); }
  // Whether a probe is unanswered. Until it is, no other puller may ask for its chunk.
  bool probing() const;
  // Returns the offset in the flat space below which the chunks have come; they stay until the next
  // Begin. It is 0 until a first answer has shown that the lease is still open.
  int64_t ready_until() const;
  int64_t oldest_read() const { return oldest_read_; }
  // Returns the borrowed chunks that overlap `range`, in rising order.
  std::vector<BorrowedChunk> Borrowed(FlatRange range) const;
  // Whether all chunks are still as they came. A server can change one that was not copied.
  bool Intact() const;

 private:
  struct Chunk {
    Packing packing;            // What the last pull asked for.
    int64_t held_version = -1;  // -1 unless the whole chunk is here.
    Payload in_place;           // Empty if the chunk was copied.
    // The version of the last whole copy in the flat space, or -1. It outlasts the start of a pull.
    int64_t base_version = -1;
  };

  bool running() const { return transfer_ && !cancelled_; }
  Chunk& At(int chunk) { return states_[chunk - chunks_.begin]; }
  Packing PackingFor(int chunk, const Request& request);
  // Whether `weights` answer the chunk's present pull, rather than one for an earlier lease.
  bool Answers(const Weights& weights);
  // Returns false if the chunk is undefined afterwards, and must be pulled again.
  bool Store(const Weights& weights);

  const ChunkLayout& layout_;
  ChunkRange chunks_;
  absl::Span<float> weights_;
  bool borrows_;
  std::vector<Chunk> states_;
  std::deque<Overlay> overlays_;  // One for each chunk, or none.

  std::optional<Transfer> transfer_;
  std::vector<int> probes_;
  int64_t oldest_version_ = 0;
  int64_t oldest_read_ = 0;
  bool answered_ = false;
  bool cancelled_ = false;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_PULLER_H_
