#include "ps/table/held_records.h"

#include <cstring>

namespace shoal::ps {
namespace {

// Returns the references of `batch`, unchanged, whose ids `map` does not have.
RecordBatch NotIn(const RecordMap& map, absl::Span<const RecordRef> batch) {
  RecordBatch found;
  for (const RecordRef& ref : batch) found.Add(ref);
  map.Find(found.refs());
  RecordBatch missing;
  for (size_t i = 0; i < batch.size(); ++i) {
    if (found.refs()[i].record == nullptr) missing.Add(batch[i]);
  }
  return missing;
}

}  // namespace

void HeldRecords::Preserve(absl::Span<const RecordRef> batch) {
  RecordBatch present;
  RecordBatch absent;
  for (const RecordRef& ref : batch) {
    if (Holds(ref.bucket)) (ref.record == nullptr ? absent : present).Add(ref);
  }
  added_.Insert(NotIn(changed_, absent.refs()).refs());

  RecordBatch originals = NotIn(added_, present.refs());
  RecordBatch copies = originals;
  changed_.Insert(copies.refs());
  for (size_t i = 0; i < copies.refs().size(); ++i) {
    std::byte* const copy = copies.refs()[i].record;
    if (copy != nullptr) std::memcpy(copy, originals.refs()[i].record, changed_.record_bytes());
  }
}

void HeldRecords::Release(int end) {
  for (; first_bucket_ < end; ++first_bucket_) {
    changed_.Clear(first_bucket_);
    added_.Clear(first_bucket_);
  }
}

void HeldRecords::Restore(absl::Span<RecordRef> batch) const {
  RecordBatch changed;
  for (const RecordRef& ref : batch) changed.Add(ref);
  RecordBatch added = changed;
  changed_.Find(changed.refs());
  added_.Find(added.refs());
  for (size_t i = 0; i < batch.size(); ++i) {
    if (changed.refs()[i].record != nullptr) batch[i].record = changed.refs()[i].record;
    if (added.refs()[i].record != nullptr) batch[i].record = nullptr;
  }
}

std::vector<RecordRef> HeldRecords::List(const RecordMap& current, int bucket) const {
  std::vector<RecordRef> held = changed_.List(bucket);
  const std::vector<RecordRef> now = current.List(bucket);
  for (size_t first = 0; first < now.size(); first += kRecordBatchSize) {
    const auto batch = absl::MakeConstSpan(now).subspan(first, kRecordBatchSize);
    RecordBatch unchanged = NotIn(added_, NotIn(changed_, batch).refs());
    held.insert(held.end(), unchanged.refs().begin(), unchanged.refs().end());
  }
  return held;
}

}  // namespace shoal::ps
