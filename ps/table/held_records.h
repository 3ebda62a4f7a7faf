#ifndef PS_TABLE_HELD_RECORDS_H_
#define PS_TABLE_HELD_RECORDS_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "ps/table/record_map.h"

namespace shoal::ps {

// Keeps one version of a RecordMap for a checkpoint, as what has changed since. The rules for
// threads are RecordMap's.
class HeldRecords {
 public:
  HeldRecords(int64_t version, int buckets, int record_bytes, RecordMemory& memory)
      : version_(version), changed_(buckets, record_bytes, memory), added_(buckets, 0, memory) {}

  int64_t version() const { return version_; }
  bool Holds(int bucket) const { return bucket >= first_bucket_; }
  int64_t bytes() const { return changed_.bytes() + added_.bytes(); }

  // Call before the records of `batch` are changed or erased, or created where they are null.
  void Preserve(absl::Span<const RecordRef> batch);
  // Stops holding the buckets below `end`. Not thread-safe.
  void Release(int end);

  // Returns the records that `current` had in a held bucket, in no particular order.
  std::vector<RecordRef> List(const RecordMap& current, int bucket) const;
  // Turns the current records of `batch`, which may be null, into the held ones.
  void Restore(absl::Span<RecordRef> batch) const;

 private:
  int64_t version_;
  int first_bucket_ = 0;
  // No id is in both of these.
  RecordMap changed_;  // The old records of the ids that had one.
  RecordMap added_;    // The ids that had none.
};

}  // namespace shoal::ps

#endif  // PS_TABLE_HELD_RECORDS_H_
