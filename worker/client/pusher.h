#ifndef WORKER_CLIENT_PUSHER_H_
#define WORKER_CLIENT_PUSHER_H_

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"
#include "common/protocol/transfer.h"

namespace shoal::worker {

using FlatValues = std::variant<absl::Span<const float>, absl::Span<const int64_t>>;

// Pushes one lease's values, from the last chunk to the first, which is the order in which a
// backward pass finishes them. Times are Node::awake.
class Pusher {
 public:
  struct Source {
    Lease lease;
    int64_t read_version;
    FlatValues values;  // The flat space.
    WireFormat format;
    absl::Span<const FlatRange> unused;      // Rising ranges that count as zero, unread.
    std::shared_ptr<const void> owner;       // The payloads that refer to `values` share it.
    const SharedSegment* segment = nullptr;  // Ignored unless `values` are its bytes.
    int64_t seed = 0;                        // The job's seed, from which int8 draws its rounding.
  };

  // `transfer` has no chunks yet. `layout`, and what `source` refers to, must outlive the pusher.
  Pusher(const ChunkLayout& layout, const ChunkRange& chunks, Source source, Transfer transfer);

  // Replaces Source::unused. Within the chunks that are released, the ranges must be the same.
  void SetUnused(absl::Span<const FlatRange> unused) { source_.unused = unused; }
  // The values from `begin` on are final.
  void Release(int64_t begin, absl::Duration now);
  // Sends no further chunk. Those that were sent are followed up until they are acknowledged.
  void DropUnsent();

  std::vector<Push> TakeDue(absl::Duration now);
  void Acknowledge(int chunk, absl::Duration now) { transfer_.Answer(chunk, now); }

  Transfer& transfer() { return transfer_; }
  bool done() const { return unreleased_end_ == first_chunk_ && transfer_.done(); }

 private:
  Packing PackingOf(int chunk) const;
  size_t value_bytes() const;

  const ChunkLayout& layout_;
  int first_chunk_;
  int unreleased_end_;
  Source source_;
  Transfer transfer_;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_PUSHER_H_
