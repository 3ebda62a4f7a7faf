#ifndef WORKER_TABLES_ROW_SLOTS_H_
#define WORKER_TABLES_ROW_SLOTS_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/tensors/table_spec.h"

namespace shoal::worker {

// Numbers the distinct ids of one table in the order in which a lease meets them. An id's number is
// its slot, under which its row and its gradient are found without another hash.
class RowSlots {
 public:
  // `table` must outlive the object.
  explicit RowSlots(const TableSpec& table) : table_(&table) {}

  // Writes the slot of each id to `slots`. A new slot's row is null until it is set. Fails on an id
  // that the table does not have, and leaves the slots that it has added.
  absl::Status Assign(absl::Span<const int64_t> ids, int32_t* slots);
  // Forgets all slots from `size` on, and keeps their memory.
  void Truncate(int32_t size);

  int32_t size() const { return static_cast<int32_t>(ids_.size()); }
  absl::Span<const int64_t> ids() const { return ids_; }
  absl::Span<const float*> rows() { return absl::MakeSpan(rows_); }
  // Returns -1 unless the table's padding id has a slot.
  int32_t padding_slot() const;

 private:
  const TableSpec* table_;
  absl::flat_hash_map<int64_t, int32_t> slots_;
  std::vector<int64_t> ids_;
  std::vector<const float*> rows_;
};

}  // namespace shoal::worker

#endif  // WORKER_TABLES_ROW_SLOTS_H_
