#ifndef PS_TABLE_RECORD_POOL_H_
#define PS_TABLE_RECORD_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/types/span.h"
#include "common/base/mutex.h"
#include "ps/table/page_heap.h"

namespace shoal::ps {

// Records of one size, back to back in slabs and known by 32-bit numbers. A record never moves, and
// a freed one is used again before the pool grows. Thread-safe.
class RecordPool {
 public:
  // The slabs stay in `heap` until that ends.
  RecordPool(PageHeap& heap, int record_bytes);

  // Fills `numbers` with those of uninitialised records. Throws std::bad_alloc if there is no
  // memory, or if 2^32 records are in use.
  void Allocate(absl::Span<uint32_t> numbers);
  void Free(absl::Span<const uint32_t> numbers);

  std::byte* At(uint32_t number) const {
    return slabs_.load(std::memory_order_acquire)[number >> slab_shift_] +
           (number & ((uint32_t{1} << slab_shift_) - 1)) * record_bytes_;
  }

 private:
  void AddSlab() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  PageHeap& heap_;
  size_t record_bytes_;
  int slab_shift_;  // A slab has 2 to the power of this many records.
  std::atomic<std::byte* const*> slabs_ = nullptr;  // The data of the last of `slab_lists_`.

  Mutex mutex_;
  // A list that is full is copied to a longer one, and is kept for threads that still read it.
  std::vector<std::vector<std::byte*>> slab_lists_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_number_ ABSL_GUARDED_BY(mutex_) = 0;  // The first that has never been used.
  std::vector<uint32_t> free_numbers_ ABSL_GUARDED_BY(mutex_);
};

// The memory of some record maps, which it must outlive. Maps whose records have one size share a
// pool, so that a small table takes no slab of its own.
class RecordMemory {
 public:
  // Not thread-safe.
  RecordPool& PoolFor(int record_bytes) {
    return pools_.try_emplace(record_bytes, slab_heap_, record_bytes).first->second;
  }
  PageHeap& map_heap() { return map_heap_; }

 private:
  // Slabs would keep apart the blocks that growing maps leave, which must join to be of use.
  PageHeap slab_heap_;
  PageHeap map_heap_;
  std::map<int, RecordPool> pools_;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_RECORD_POOL_H_
