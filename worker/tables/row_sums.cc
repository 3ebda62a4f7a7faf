#include "worker/tables/row_sums.h"

#include <algorithm>
#include <cstring>

#include "common/protocol/limits.h"

namespace shoal::worker {

void RowSums::Add(const SlottedLookup& input, const OutputGradient& gradient, int32_t slots) {
  reached_ = true;
  uses_.resize(slots);
  sums_.resize(int64_t{slots} * width_);
  LookupBackward(input, gradient, sums_.data());
  const absl::Span<const int32_t> used(input.slots, input.lookup.ids.size());
  for (const int32_t slot : used) ++uses_[slot];
  if (input.padding_slot >= 0) uses_[input.padding_slot] = 0;
  if (!fixed_point_) return;
  in_batch_.resize(slots);
  for (const int32_t slot : used) {
    if (in_batch_[slot]) continue;
    in_batch_[slot] = true;
    batch_slots_.push_back(slot);
  }
}

bool RowSums::EndBatch(float limit) {
  if (batch_slots_.empty()) return true;
  totals_.resize(sums_.size());
  const bool fits = MoveToFixedPoint(batch_slots_, width_, limit, sums_.data(), totals_.data());
  for (const int32_t slot : batch_slots_) in_batch_[slot] = false;
  batch_slots_.clear();
  return fits;
}

void RowSums::Clear() {
  reached_ = false;
  uses_.clear();
  sums_.clear();
  totals_.clear();
  batch_slots_.clear();
  in_batch_.clear();
}

template <typename Number>
void RowSums::WriteNumbers(const Number* sums, int32_t slot, std::byte* record) const {
  const size_t bytes = width_ * sizeof(Number);
  std::memcpy(record, sums + int64_t{slot} * width_, bytes);
  if (!counts_) return;
  // No table asks for a higher count, and up to there a float is exact.
  const auto uses = static_cast<Number>(std::min(uses_[slot], kMaxMinCount));
  std::memcpy(record + bytes, &uses, sizeof(uses));
}

void RowSums::WriteRecord(int32_t slot, std::byte* record) const {
  fixed_point_ ? WriteNumbers(totals_.data(), slot, record)
               : WriteNumbers(sums_.data(), slot, record);
}

}  // namespace shoal::worker
