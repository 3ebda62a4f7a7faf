#ifndef PS_SHARD_STATE_POOL_H_
#define PS_SHARD_STATE_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "common/base/mutex.h"
#include "common/base/shared_segment.h"
#include "common/protocol/payload.h"

namespace shoal::ps {

// The memory of a shard's chunks. It is shared where it can be, so that processes of the same
// machine copy straight out of it. Nobody waits for such a reader: a stamp tells it when what it
// read was changed. Thread-safe.
class StatePool {
 public:
  // A chunk's state. Its last reference, which may outlive the pool, frees its slot.
  using Arrays = std::shared_ptr<float[]>;

  // Up to `shared_slots` arrays, none longer than `longest`, are shared.
  StatePool(int shared_slots, int64_t longest);

  // Returns uninitialised memory, which is private if no shared slot is free.
  Arrays Allocate(int64_t count);

  // Returns a payload of the first `count` values, stamped if they are shared.
  Payload Lend(const Arrays& arrays, int64_t count) const;
  // Call before arrays that have been lent are changed.
  void Invalidate(const Arrays& arrays) const;

  // Two stamped payloads with the same address and the same generation lie in the same physical
  // pages. A reader that pins pages for a GPU needs to know that.
  static uint64_t PageGeneration(const Payload& payload);

 private:
  // The segment holds a stamp for each slot, and then the slots.
  struct Slots {
    absl::Span<std::byte> Memory(size_t slot) const;
    std::atomic<uint64_t>& Stamp(size_t slot) const;
    std::optional<size_t> Acquire();
    void Release(size_t slot);

    std::shared_ptr<SharedSegment> segment;
    size_t first_byte;
    size_t slot_bytes;
    Mutex mutex;
    std::vector<size_t> warm ABSL_GUARDED_BY(mutex);  // Free slots that still have their pages.
    std::vector<size_t> cold ABSL_GUARDED_BY(mutex);  // Free slots without pages.
  };

  std::optional<size_t> SlotOf(const Arrays& arrays) const;

  std::shared_ptr<Slots> slots_;  // Null if nothing is shared.
};

}  // namespace shoal::ps

#endif  // PS_SHARD_STATE_POOL_H_
