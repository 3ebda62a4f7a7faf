#ifndef PS_TABLE_TABLE_SECTION_H_
#define PS_TABLE_TABLE_SECTION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "common/base/mutex.h"
#include "common/tables/row_block.h"
#include "ps/table/held_records.h"
#include "ps/table/record_map.h"

namespace shoal::ps {

// The records of one section of StateForm, which are a table's rows or its candidates, from version
// to version. An expired record counts for nothing from that commit on, but stays in memory until a
// sweep finds it.
//
// Find, Touch, Remove, Sweep, Fill and the lists follow RecordMap's rules for threads and batches.
// The other methods need the section to themselves.
class TableSection {
 public:
  // If `lifetime` is not 0, a record ends with its last step as int32, and expires that many steps
  // after it.
  TableSection(int buckets, int record_bytes, int64_t lifetime, int64_t version,
               RecordMemory& memory)
      : buckets_(buckets),
        lifetime_(lifetime),
        version_(version),
        records_(buckets, record_bytes, memory) {}

  int record_bytes() const { return records_.record_bytes(); }
  // The number of records that are alive.
  int64_t size() const { return records_.size() - expired_; }
  int64_t bytes() const { return records_.bytes(); }
  int64_t held_bytes() const {
    return (held_ ? held_->bytes() : 0) + (changed_ids_ ? changed_ids_->bytes() : 0);
  }

  // Sets each id's record, which may be null or expired, and starts to load its first `bytes`.
  void Find(absl::Span<RecordRef> batch, int bytes) const;
  bool IsAlive(const std::byte* record) const {
    return record != nullptr && IsAliveAt(record, version_);
  }

  // Takes distinct ids as Find left them, and gives each a record that the next version's step may
  // change. The caller must initialise those that were not alive, up to their last step.
  void Touch(absl::Span<RecordRef> batch);
  // Takes distinct ids whose records are alive, as Find left them.
  void Remove(absl::Span<const RecordRef> batch);

  // Moves on to the next version. Returns the buckets to sweep now, whose records are in proportion
  // to the `step_rows` rows that the step touched, and to those that it created.
  std::vector<int> EndStep(int64_t step_rows);
  int64_t SizeOf(int bucket) const { return records_.SizeOf(bucket); }
  // Frees a bucket's expired records, except those that are alive in a held version.
  void Sweep(int bucket);

  // Fills an empty bucket with records that are alive. Those that are too short are padded with
  // zeros.
  void Fill(int bucket, const RowSection& section);
  // Returns the records that are alive in `version`, the current or the held one, by rising ids.
  std::vector<RecordRef> List(int bucket, int64_t version) const;

  // Holds the current version, in `memory`, until EndHold.
  void BeginHold(RecordMemory& memory) {
    held_.emplace(version_, buckets_, record_bytes(), memory);
  }
  void ReleaseHeld(int end_bucket) { held_->Release(end_bucket); }
  void EndHold() { held_.reset(); }

  // Notes from now on, in `memory`, which records change.
  void BeginNotingChanges(RecordMemory& memory) { changed_ids_.emplace(buckets_, 0, memory); }
  void EndNotingChanges() { changed_ids_.reset(); }
  // These three need changes to be noted. ListChanged is as List, but leaves out records that have
  // not changed, and takes no time for them.
  int64_t changed() const { return changed_ids_->size(); }
  int64_t ChangedIn(int bucket) const { return changed_ids_->SizeOf(bucket); }
  std::vector<RecordRef> ListChanged(int bucket, int64_t version) const;

 private:
  // Takes ids whose records no version needs any more.
  void ForgetChanges(absl::Span<const RecordRef> batch);
  int LastStepOffset() const { return record_bytes() - static_cast<int>(sizeof(int32_t)); }
  int32_t LastStep(const std::byte* record) const {
    int32_t step = 0;
    std::memcpy(&step, record + LastStepOffset(), sizeof(step));
    return step;
  }
  bool IsAliveAt(const std::byte* record, int64_t version) const {
    return lifetime_ == 0 || version - LastStep(record) < lifetime_;
  }
  void PrefetchLastSteps(absl::Span<const RecordRef> batch) const;
  // Takes the records that are not null out of the counts by last step, or of the expired ones.
  void Uncount(absl::Span<const RecordRef> batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  int buckets_;
  int64_t lifetime_;
  int64_t version_;
  RecordMap records_;
  std::optional<HeldRecords> held_;
  std::optional<RecordMap> changed_ids_;

  // These counts say how many records each commit makes expire, without a look at any of them.
  Mutex mutex_;
  absl::flat_hash_map<int64_t, int64_t> alive_by_last_step_ ABSL_GUARDED_BY(mutex_);
  std::atomic<int64_t> expired_ = 0;
  std::atomic<int64_t> created_in_step_ = 0;

  int next_swept_bucket_ = 0;
  int64_t sweep_debt_ = 0;  // The records that sweeps have visited beyond their allowance.
};

}  // namespace shoal::ps

#endif  // PS_TABLE_TABLE_SECTION_H_
