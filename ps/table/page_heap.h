#ifndef PS_TABLE_PAGE_HEAP_H_
#define PS_TABLE_PAGE_HEAP_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "common/base/mutex.h"

namespace shoal::ps {

// A heap for few, long-lived blocks, in mappings of its own. Unlike malloc's, they have huge pages
// once the heap is large, so that random reads seldom miss the TLB, and they go back to the system
// when they are empty or the heap ends. Thread-safe.
class PageHeap {
 public:
  static constexpr size_t kAlignment = 64;

  PageHeap() = default;
  PageHeap(const PageHeap&) = delete;
  PageHeap& operator=(const PageHeap&) = delete;
  ~PageHeap();

  // Throws std::bad_alloc if the system refuses.
  std::byte* Allocate(size_t bytes);
  // Does nothing once an allocation has failed, because a hash map whose growth was cut short no
  // longer knows its block.
  void Free(std::byte* block, size_t bytes) noexcept;

 private:
  void MapRegion(size_t least_bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AddGap(std::byte* begin, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RemoveGap(std::byte* begin, size_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::map<std::byte*, size_t> regions_ ABSL_GUARDED_BY(mutex_);
  size_t mapped_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // The free ranges, none of which touches another, by address and by size.
  std::map<std::byte*, size_t> gaps_ ABSL_GUARDED_BY(mutex_);
  std::set<std::pair<size_t, std::byte*>> gaps_by_size_ ABSL_GUARDED_BY(mutex_);
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
};

// What some containers have taken from a heap. It must outlive them.
struct HeapAccount {
  PageHeap& heap;
  std::atomic<int64_t> bytes = 0;
};

// The allocator that puts a container in an account's heap.
template <typename T>
struct HeapAllocator {
  using value_type = T;

  explicit HeapAllocator(HeapAccount& account) : account(&account) {}
  template <typename Other>
  HeapAllocator(const HeapAllocator<Other>& other)  // NOLINT(google-explicit-constructor)
      : account(other.account) {}

  T* allocate(size_t count) {
    std::byte* const block = account->heap.Allocate(count * sizeof(T));
    account->bytes += static_cast<int64_t>(count * sizeof(T));
    return reinterpret_cast<T*>(block);
  }
  void deallocate(T* block, size_t count) {
    account->heap.Free(reinterpret_cast<std::byte*>(block), count * sizeof(T));
    account->bytes -= static_cast<int64_t>(count * sizeof(T));
  }

  bool operator==(const HeapAllocator&) const = default;

  HeapAccount* account;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_PAGE_HEAP_H_
