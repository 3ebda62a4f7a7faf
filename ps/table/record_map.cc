#include "ps/table/record_map.h"

#include <algorithm>

#include "absl/base/prefetch.h"

namespace shoal::ps {
namespace {

// Buckets fill evenly, so all hash maps of a table would double in the same few steps. To spread
// that work and its memory, each map grows as if it had up to this share more records than it has.
constexpr double kMostEarlyGrowth = 0.125;

// A processor drops prefetches when too many are under way, so they are spread among the lookups.
constexpr int64_t kPrefetchDistance = 8;
constexpr int kCacheLineBytes = 64;
// The processor follows a longer record by itself.
constexpr int kMostPrefetchedBytes = 8 * kCacheLineBytes;

using Numbers = std::array<uint32_t, kRecordBatchSize>;

}  // namespace

RecordMap::RecordMap(int buckets, int record_bytes, RecordMemory& memory)
    : buckets_(buckets),
      record_bytes_(record_bytes),
      early_growth_per_bucket_(kMostEarlyGrowth / std::max(buckets, 1)),
      pool_(memory.PoolFor(record_bytes)),
      account_{memory.map_heap()} {}

void RecordMap::CreateMaps() {
  const MutexLock lock(creation_mutex_);
  if (!maps_.empty()) return;
  maps_.reserve(buckets_);
  while (std::ssize(maps_) < buckets_) maps_.emplace_back(IdMap::allocator_type(account_));
}

void RecordMap::MakeRoom(int bucket, size_t records) {
  IdMap& map = maps_[bucket];
  const auto early = static_cast<int64_t>(early_growth_per_bucket_ * bucket *
                                          static_cast<double>(static_cast<int64_t>(records)));
  // Abseil fills seven eighths of a map. Asking it for less than that could make it rehash often.
  if (records + early > map.capacity() - map.capacity() / 8) map.reserve(records + early);
}

template <typename Visit>
void RecordMap::VisitPrefetching(absl::Span<RecordRef> batch, Visit visit) const {
  const int64_t size = std::ssize(batch);
  for (int64_t now = -2 * kPrefetchDistance; now < size; ++now) {
    if (const int64_t far = now + 2 * kPrefetchDistance; far < size) {
      absl::PrefetchToLocalCache(&maps_[batch[far].bucket]);
    }
    if (const int64_t near = now + kPrefetchDistance; 0 <= near && near < size) {
      maps_[batch[near].bucket].prefetch(PackedId(batch[near].id));
    }
    if (now >= 0) visit(batch[now]);
  }
}

void RecordMap::Find(absl::Span<RecordRef> batch, int bytes) const {
  if (size_ == 0) {
    for (RecordRef& ref : batch) ref.record = nullptr;
    return;
  }
  const int last_byte = std::min(bytes, kMostPrefetchedBytes) - 1;
  VisitPrefetching(batch, [&](RecordRef& ref) {
    const IdMap& map = maps_[ref.bucket];
    const auto entry = map.find(PackedId(ref.id));
    ref.record = entry == map.end() ? nullptr : pool_.At(entry->second);
    if (ref.record == nullptr || bytes == 0) return;
    for (int offset = 0; offset < last_byte; offset += kCacheLineBytes) {
      absl::PrefetchToLocalCache(ref.record + offset);
    }
    absl::PrefetchToLocalCache(ref.record + last_byte);
  });
}

void RecordMap::Insert(absl::Span<RecordRef> batch) {
  if (batch.empty()) return;
  CreateMaps();
  Numbers storage;
  absl::Span<uint32_t> unused(storage.data(), batch.size());
  pool_.Allocate(unused);
  VisitPrefetching(batch, [&](RecordRef& ref) {
    IdMap& map = maps_[ref.bucket];
    MakeRoom(ref.bucket, map.size() + 1);
    ref.record = nullptr;
    if (!map.try_emplace(PackedId(ref.id), unused.front()).second) return;
    ref.record = pool_.At(unused.front());
    unused.remove_prefix(1);
  });
  pool_.Free(unused);
  size_ += std::ssize(batch) - std::ssize(unused);
}

void RecordMap::Erase(absl::Span<const RecordRef> batch) {
  Numbers numbers;
  for (size_t i = 0; i < batch.size(); ++i) {
    IdMap& map = maps_[batch[i].bucket];
    const auto entry = map.find(PackedId(batch[i].id));
    numbers[i] = entry->second;
    map.erase(entry);
  }
  pool_.Free({numbers.data(), batch.size()});
  size_ -= std::ssize(batch);
}

std::vector<RecordRef> RecordMap::List(int bucket) const {
  std::vector<RecordRef> refs;
  if (SizeOf(bucket) == 0) return refs;
  refs.reserve(maps_[bucket].size());
  for (const auto& [id, number] : maps_[bucket]) {
    refs.push_back({id.value(), bucket, pool_.At(number)});
  }
  return refs;
}

void RecordMap::Reserve(int bucket, int64_t records) {
  if (records == 0) return;
  CreateMaps();
  MakeRoom(bucket, records);
}

void RecordMap::Shrink(int bucket) {
  IdMap& map = maps_[bucket];
  if (map.size() <= map.capacity() / 4) map.rehash(0);
}

void RecordMap::Clear(int bucket) {
  if (SizeOf(bucket) == 0) return;
  IdMap& map = maps_[bucket];
  std::vector<uint32_t> numbers;
  numbers.reserve(map.size());
  for (const auto& [id, number] : map) numbers.push_back(number);
  map.clear();
  pool_.Free(numbers);
  size_ -= std::ssize(numbers);
}

}  // namespace shoal::ps
