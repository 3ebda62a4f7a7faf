#include "ps/table/table_section.h"

#include <algorithm>

#include "absl/base/prefetch.h"

namespace shoal::ps {
namespace {

// Sweeps begin when more than one in this many records has expired. A step that then visits this
// many for each record that it creates frees at least as many as it creates.
constexpr int64_t kRecordsPerExpired = 20;
constexpr int64_t kLeastSweptRecords = 1024;

}  // namespace

void TableSection::PrefetchLastSteps(absl::Span<const RecordRef> batch) const {
  if (lifetime_ == 0) return;
  for (const RecordRef& ref : batch) {
    if (ref.record != nullptr) absl::PrefetchToLocalCache(ref.record + LastStepOffset());
  }
}

void TableSection::Find(absl::Span<RecordRef> batch, int bytes) const {
  records_.Find(batch, bytes);
  PrefetchLastSteps(batch);
}

void TableSection::Uncount(absl::Span<const RecordRef> batch) {
  int64_t expired = 0;
  for (const RecordRef& ref : batch) {
    if (IsAlive(ref.record)) {
      const auto alive = alive_by_last_step_.find(LastStep(ref.record));
      if (--alive->second == 0) alive_by_last_step_.erase(alive);
    } else if (ref.record != nullptr) {
      ++expired;
    }
  }
  expired_ -= expired;
}

void TableSection::Touch(absl::Span<RecordRef> batch) {
  if (batch.empty()) return;
  if (held_) held_->Preserve(batch);
  if (changed_ids_) {
    RecordBatch ids;
    for (const RecordRef& ref : batch) ids.Add(ref);
    changed_ids_->Insert(ids.refs());
  }
  if (lifetime_ > 0) {
    const MutexLock lock(mutex_);
    Uncount(batch);
    alive_by_last_step_[version_ + 1] += std::ssize(batch);
  }

  RecordBatch created;
  for (const RecordRef& ref : batch) {
    if (ref.record == nullptr) created.Add(ref);
  }
  records_.Insert(created.refs());
  created_in_step_ += std::ssize(created.refs());

  const auto step = static_cast<int32_t>(version_ + 1);
  for (size_t next_created = 0; RecordRef& ref : batch) {
    if (ref.record == nullptr) ref.record = created.refs()[next_created++].record;
    if (lifetime_ > 0) std::memcpy(ref.record + LastStepOffset(), &step, sizeof(step));
  }
}

void TableSection::Remove(absl::Span<const RecordRef> batch) {
  if (batch.empty()) return;
  if (held_) held_->Preserve(batch);
  if (lifetime_ > 0) {
    const MutexLock lock(mutex_);
    Uncount(batch);
  }
  records_.Erase(batch);
  if (!held_) ForgetChanges(batch);
}

void TableSection::ForgetChanges(absl::Span<const RecordRef> batch) {
  if (!changed_ids_) return;
  RecordBatch found;
  for (const RecordRef& ref : batch) found.Add(ref);
  changed_ids_->Find(found.refs());
  RecordBatch noted;
  for (const RecordRef& ref : found.refs()) {
    if (ref.record != nullptr) noted.Add(ref);
  }
  changed_ids_->Erase(noted.refs());
}

std::vector<int> TableSection::EndStep(int64_t step_rows) {
  ++version_;
  const int64_t created = created_in_step_.exchange(0);
  if (lifetime_ == 0) return {};
  const MutexLock lock(mutex_);
  if (const auto ending = alive_by_last_step_.extract(version_ - lifetime_)) {
    expired_ += ending.mapped();
  }

  const int64_t allowance = kLeastSweptRecords + step_rows + kRecordsPerExpired * created;
  sweep_debt_ -= allowance;
  // The sweep stops once it can be expected to have freed the excess, so that its work is even.
  const int64_t excess = expired_ - records_.size() / kRecordsPerExpired;
  std::vector<int> due;
  for (int64_t visited = 0;
       sweep_debt_ < 0 && std::ssize(due) < buckets_ && visited < excess * kRecordsPerExpired;) {
    due.push_back(next_swept_bucket_);
    const int64_t records = SizeOf(next_swept_bucket_);
    visited += records;
    sweep_debt_ += records;
    next_swept_bucket_ = (next_swept_bucket_ + 1) % buckets_;
  }
  sweep_debt_ = std::max<int64_t>(sweep_debt_, 0);
  std::erase_if(due, [this](int bucket) { return SizeOf(bucket) == 0; });
  return due;
}

void TableSection::Sweep(int bucket) {
  const int64_t oldest_version = held_ && held_->Holds(bucket) ? held_->version() : version_;
  const std::vector<RecordRef> all = records_.List(bucket);
  for (size_t first = 0; first < all.size(); first += kRecordBatchSize) {
    const auto batch = absl::MakeConstSpan(all).subspan(first, kRecordBatchSize);
    PrefetchLastSteps(batch);
    RecordBatch expired;
    for (const RecordRef& ref : batch) {
      if (!IsAliveAt(ref.record, oldest_version)) expired.Add(ref);
    }
    records_.Erase(expired.refs());
    ForgetChanges(expired.refs());
    expired_ -= std::ssize(expired.refs());
  }
  records_.Shrink(bucket);
}

void TableSection::Fill(int bucket, const RowSection& section) {
  records_.Reserve(bucket, section.size());
  for (int64_t first = 0; first < section.size(); first += kRecordBatchSize) {
    RecordBatch batch;
    for (const int64_t id : section.ids.subspan(first, kRecordBatchSize)) batch.Add({id, bucket});
    records_.Insert(batch.refs());
    const MutexLock lock(mutex_);
    for (int64_t i = first; const RecordRef& ref : batch.refs()) {
      const std::byte* const source = section.record(i++);
      // An id can come twice only if its sender changes shared memory after it was checked.
      if (ref.record == nullptr) continue;
      std::fill(std::copy_n(source, section.record_bytes, ref.record), ref.record + record_bytes(),
                std::byte{0});
      if (lifetime_ > 0) ++alive_by_last_step_[LastStep(ref.record)];
    }
  }
}

std::vector<RecordRef> TableSection::List(int bucket, int64_t version) const {
  std::vector<RecordRef> refs =
      version == version_ ? records_.List(bucket) : held_->List(records_, bucket);
  std::erase_if(refs, [&](const RecordRef& ref) { return !IsAliveAt(ref.record, version); });
  std::ranges::sort(refs, {}, &RecordRef::id);
  return refs;
}

std::vector<RecordRef> TableSection::ListChanged(int bucket, int64_t version) const {
  std::vector<RecordRef> refs = changed_ids_->List(bucket);
  for (size_t first = 0; first < refs.size(); first += kRecordBatchSize) {
    const absl::Span<RecordRef> batch = absl::MakeSpan(refs).subspan(first, kRecordBatchSize);
    records_.Find(batch);
    if (version != version_) held_->Restore(batch);
  }
  std::erase_if(refs, [&](const RecordRef& ref) {
    return ref.record == nullptr || !IsAliveAt(ref.record, version);
  });
  std::ranges::sort(refs, {}, &RecordRef::id);
  return refs;
}

}  // namespace shoal::ps
