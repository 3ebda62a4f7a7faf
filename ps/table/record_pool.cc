#include "ps/table/record_pool.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace shoal::ps {
namespace {

constexpr size_t kLargestSlabBytes = 512 << 10;  // A larger record has a slab to itself.

int SlabShift(size_t record_bytes) {
  const size_t records = kLargestSlabBytes / std::max<size_t>(record_bytes, 1);
  return std::max<int>(std::bit_width(records), 1) - 1;
}

}  // namespace

RecordPool::RecordPool(PageHeap& heap, int record_bytes)
    : heap_(heap), record_bytes_(record_bytes), slab_shift_(SlabShift(record_bytes)) {}

void RecordPool::Allocate(absl::Span<uint32_t> numbers) {
  if (numbers.empty()) return;
  const MutexLock lock(mutex_);
  for (uint32_t& number : numbers) {
    if (!free_numbers_.empty()) {
      number = free_numbers_.back();
      free_numbers_.pop_back();
      continue;
    }
    if (next_number_ > UINT32_MAX) throw std::bad_alloc();
    if (next_number_ % (uint64_t{1} << slab_shift_) == 0) AddSlab();
    number = static_cast<uint32_t>(next_number_++);
  }
}

void RecordPool::Free(absl::Span<const uint32_t> numbers) {
  if (numbers.empty()) return;
  const MutexLock lock(mutex_);
  free_numbers_.insert(free_numbers_.end(), numbers.begin(), numbers.end());
}

void RecordPool::AddSlab() {
  const size_t slab = next_number_ >> slab_shift_;
  if (slab_lists_.empty() || slab == slab_lists_.back().size()) {
    std::vector<std::byte*> longer(2 * slab + 1);
    std::copy_n(slabs_.load(), slab, longer.begin());
    slabs_ = slab_lists_.emplace_back(std::move(longer)).data();
  }
  slab_lists_.back()[slab] = heap_.Allocate(record_bytes_ << slab_shift_);
}

}  // namespace shoal::ps
