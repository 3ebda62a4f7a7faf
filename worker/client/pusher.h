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

namespace shoal {

using FlatValues = std::variant<absl::Span<const float>, absl::Span<const int64_t>>;

// Pushes one lease's values, from the last chunk to the first, which is the order in which a
// backward pass finishes them. Times are Node::awake.
class Pusher {
 public:
  struct Cargo {
    Lease lease;
    int64_t read_version;
    FlatValues values;  // The flat space.
    WireFormat format;
    absl::Span<const FlatRange> unused;      // Rising. These count as zero, and are not read.
    std::shared_ptr<const void> owner;       // Of the payloads that refer to `values`.
    const SharedSegment* segment = nullptr;  // Counts if they are its bytes.
  };

  // `transfer` is empty. `layout`, and what `cargo` refers to, must outlive it.
  Pusher(const ChunkLayout& layout, const ChunkRange& chunks, Cargo cargo, Transfer transfer);

  // The values from `begin` on are final.
  void Release(int64_t begin, absl::Duration now);
  // Nothing more leaves, but what has left is followed up until it is answered.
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
  Cargo cargo_;
  Transfer transfer_;
};

}  // namespace shoal

#endif  // WORKER_CLIENT_PUSHER_H_
