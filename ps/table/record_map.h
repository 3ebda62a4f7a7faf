#ifndef PS_TABLE_RECORD_MAP_H_
#define PS_TABLE_RECORD_MAP_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "common/base/mutex.h"
#include "ps/table/id_map.h"
#include "ps/table/record_pool.h"

namespace shoal::ps {

// An id, its bucket among those of one copy, and its record if that is known.
struct RecordRef {
  int64_t id;
  int bucket;
  std::byte* record;
};

// Lookups are made in batches, so that their cache misses overlap.
inline constexpr int kRecordBatchSize = 128;

// Collects up to kRecordBatchSize references.
class RecordBatch {
 public:
  void Add(const RecordRef& ref) { refs_[size_++] = ref; }
  absl::Span<RecordRef> refs() { return {refs_.data(), size_}; }

 private:
  std::array<RecordRef, kRecordBatchSize> refs_;
  size_t size_ = 0;
};

// Maps ids to records of one size, with a hash map for each bucket. Threads may use it at once as
// long as none changes a bucket that another uses. A batch has at most kRecordBatchSize references.
class RecordMap {
 public:
  RecordMap(int buckets, int record_bytes, RecordMemory& memory);

  // Sets the record of each id, or null if it has none, and starts to load its first `bytes`.
  void Find(absl::Span<RecordRef> batch, int bytes = 0) const;
  // Gives each id a new, uninitialised record. An id that has one already gets null.
  void Insert(absl::Span<RecordRef> batch);
  // Each id must have a record.
  void Erase(absl::Span<const RecordRef> batch);

  // Returns a bucket's records in no particular order.
  std::vector<RecordRef> List(int bucket) const;
  void Reserve(int bucket, int64_t records);
  // Frees the memory of a bucket's hash map if that is mostly empty.
  void Shrink(int bucket);
  void Clear(int bucket);

  int record_bytes() const { return record_bytes_; }
  int64_t size() const { return size_; }
  int64_t SizeOf(int bucket) const { return size_ == 0 ? 0 : std::ssize(maps_[bucket]); }
  // The memory of the records and the hash maps.
  int64_t bytes() const { return size_ * record_bytes_ + account_.bytes; }

 private:
  void CreateMaps();
  void MakeRoom(int bucket, size_t records);
  // Calls `visit` with each reference, while the entries of later ones are being loaded.
  template <typename Visit>
  void VisitPrefetching(absl::Span<RecordRef> batch, Visit visit) const;

  int buckets_;
  int record_bytes_;
  double early_growth_per_bucket_;
  RecordPool& pool_;
  HeapAccount account_;
  std::atomic<int64_t> size_ = 0;
  // The maps are created by the first insertion, so they exist whenever `size_` is not 0.
  Mutex creation_mutex_;
  std::vector<IdMap> maps_;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_RECORD_MAP_H_
