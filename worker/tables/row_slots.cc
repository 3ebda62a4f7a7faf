#include "worker/tables/row_slots.h"

#include "absl/strings/str_cat.h"
#include "common/base/text.h"
#include "worker/tables/lookup.h"

namespace shoal::worker {

absl::Status RowSlots::Assign(absl::Span<const int64_t> ids, int32_t* slots) {
  if (std::ssize(ids) > INT32_MAX - size()) {
    return absl::InvalidArgumentError(
        absl::StrCat("table ", Printable(table_->name), ": a worker may look up at most ",
                     Counted(INT32_MAX, "id"), " in a step; lower train.global_batch_size"));
  }
  constexpr size_t kAhead = 8;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i + kAhead < ids.size()) slots_.prefetch(ids[i + kAhead]);
    const int64_t id = ids[i];
    const auto [entry, is_new] = slots_.try_emplace(id, size());
    slots[i] = entry->second;
    if (!is_new) continue;
    ids_.push_back(id);
    if (!table_->Has(id)) return IdOutOfRange(*table_, id);
  }
  rows_.resize(ids_.size());
  return absl::OkStatus();
}

void RowSlots::Truncate(int32_t size) {
  if (size == 0) {
    slots_.erase(slots_.begin(), slots_.end());  // `clear` would give the memory back.
  } else {
    for (const int64_t id : ids().subspan(size)) slots_.erase(id);
  }
  ids_.resize(size);
  rows_.resize(size);
}

int32_t RowSlots::padding_slot() const {
  if (!table_->padding_id) return -1;
  const auto entry = slots_.find(*table_->padding_id);
  return entry == slots_.end() ? -1 : entry->second;
}

}  // namespace shoal::worker
