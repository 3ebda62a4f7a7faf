#include "ps/table/page_heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <iterator>
#include <new>

namespace shoal::ps {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;
// A new region is as large as the heap, up to this size, unless one block needs more.
constexpr size_t kLargestUsualRegion = 32 << 20;
// A smaller heap has small pages, because a huge page takes all its memory at the first write.
constexpr size_t kLeastHeapForHugePages = 8 << 20;
// The end of a region is never given out, so that no gap spans two regions.
constexpr size_t kUnusedEnd = PageHeap::kAlignment;

size_t RoundUp(size_t bytes, size_t unit) {
  return (std::max<size_t>(bytes, 1) + unit - 1) / unit * unit;
}

}  // namespace

PageHeap::~PageHeap() {
  for (const auto& [begin, bytes] : regions_) munmap(begin, bytes);
}

std::byte* PageHeap::Allocate(size_t bytes) {
  bytes = RoundUp(bytes, kAlignment);
  const MutexLock lock(mutex_);
  const bool failed_before = std::exchange(failed_, true);  // A throw leaves `failed_` set.
  if (gaps_by_size_.empty() || gaps_by_size_.rbegin()->first < bytes) MapRegion(bytes);
  const auto [gap_bytes, block] = *gaps_by_size_.lower_bound({bytes, nullptr});
  RemoveGap(block, gap_bytes);
  if (gap_bytes > bytes) AddGap(block + bytes, gap_bytes - bytes);
  failed_ = failed_before;
  return block;
}

void PageHeap::Free(std::byte* block, size_t bytes) noexcept {
  bytes = RoundUp(bytes, kAlignment);
  const MutexLock lock(mutex_);
  if (failed_) return;
  if (const auto after = gaps_.find(block + bytes); after != gaps_.end()) {
    bytes += after->second;
    RemoveGap(after->first, after->second);
  }
  if (const auto after = gaps_.lower_bound(block); after != gaps_.begin()) {
    if (const auto [begin, size] = *std::prev(after); begin + size == block) {
      RemoveGap(begin, size);
      block = begin;
      bytes += size;
    }
  }
  const auto region = regions_.find(block);
  if (region != regions_.end() && region->second == bytes + kUnusedEnd) {
    munmap(block, region->second);
    mapped_bytes_ -= region->second;
    regions_.erase(region);
    return;
  }
  try {
    AddGap(block, bytes);
  } catch (const std::bad_alloc&) {
    failed_ = true;
  }
}

void PageHeap::MapRegion(size_t least_bytes) {
  const size_t bytes =
      RoundUp(std::max(least_bytes + kUnusedEnd, std::min(mapped_bytes_, kLargestUsualRegion)),
              kHugePageBytes);
  void* const region =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) throw std::bad_alloc();
  mapped_bytes_ += bytes;
  madvise(region, bytes, mapped_bytes_ > kLeastHeapForHugePages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  regions_.emplace(static_cast<std::byte*>(region), bytes);
  AddGap(static_cast<std::byte*>(region), bytes - kUnusedEnd);
}

void PageHeap::AddGap(std::byte* begin, size_t bytes) {
  gaps_.emplace(begin, bytes);
  gaps_by_size_.emplace(bytes, begin);
}

void PageHeap::RemoveGap(std::byte* begin, size_t bytes) {
  gaps_.erase(begin);
  gaps_by_size_.erase({bytes, begin});
}

}  // namespace shoal::ps
