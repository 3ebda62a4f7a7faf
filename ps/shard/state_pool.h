#ifndef PS_SHARD_STATE_POOL_H_
#define PS_SHARD_STATE_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "common/base/shared_segment.h"
#include "common/protocol/payload.h"

namespace shoal {

// The memory of a shard's chunks. It is shared where it can be, so that processes of the same
// machine copy straight out of it. Nobody waits for such a reader: a stamp tells it when what it
// read was changed. Thread-safe.
class StatePool {
 public:
  // Returns to the pool with its last reference, which may outlive the pool.
  using Arrays = std::shared_ptr<float[]>;

  // Up to `shared_slots` arrays, none longer than `longest`, are shared.
  StatePool(int shared_slots, int64_t longest);

  // The content is undefined.
  Arrays Allocate(int64_t count);

  // The first `count` values, as they are now.
  Payload Lend(const Arrays& arrays, int64_t count) const;
  // Call before arrays that have been lent are changed.
  void Invalidate(const Arrays& arrays) const;

 private:
  // The segment holds a stamp for each slot, and then the slots.
  struct Slots {
    absl::Span<std::byte> Memory(size_t slot) const;
    std::atomic<uint64_t>& Stamp(size_t slot) const;
    std::optional<size_t> Take();
    void Give(size_t slot);

    std::shared_ptr<SharedSegment> segment;
    size_t first_byte;
    size_t slot_bytes;
    std::mutex mutex;          // Guards the two below, which are free.
    std::vector<size_t> warm;  // These still have their pages.
    std::vector<size_t> cold;
  };

  std::optional<size_t> SlotOf(const Arrays& arrays) const;

  std::shared_ptr<Slots> slots_;  // Null if nothing is shared.
};

}  // namespace shoal

#endif  // PS_SHARD_STATE_POOL_H_
