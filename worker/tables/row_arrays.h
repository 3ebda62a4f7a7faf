#ifndef WORKER_TABLES_ROW_ARRAYS_H_
#define WORKER_TABLES_ROW_ARRAYS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "common/protocol/payload.h"
#include "common/tables/initial_rows.h"
#include "common/tensors/table_spec.h"

namespace shoal::worker {

// Some rows of a table in the caller's memory, such as a module's weights or a mapped export.
struct RowArrays {
  int64_t IdAt(int64_t index) const { return ids != nullptr ? ids[index] : index; }

  int64_t count = 0;
  const int64_t* ids = nullptr;   // Null stands for 0 to count - 1.
  const float* values = nullptr;  // [count, width]
};

// Returns an InvalidArgument unless the ids rise and `table` has them all.
absl::Status CheckRowArrays(const RowArrays& arrays, const TableSpec& table);

// Answers pulls where there are no servers, from arrays and with InitialRows for all other ids.
class LocalRows {
 public:
  // `arrays` has a checked entry for each table, or is empty. `tables`, and what `arrays` refer to,
  // must outlive the object.
  LocalRows(absl::Span<const TableSpec> tables, int64_t seed, std::vector<RowArrays> arrays = {});

  // Returns the rows of each shard's `ids`, so that the object can serve as a LeaseRows::Pull.
  std::vector<Payload> operator()(const std::vector<Payload>& ids) const;

 private:
  Payload Answer(const Payload& ids) const;

  absl::Span<const TableSpec> tables_;
  std::vector<RowArrays> arrays_;
  std::vector<InitialRows> initial_rows_;
};

}  // namespace shoal::worker

#endif  // WORKER_TABLES_ROW_ARRAYS_H_
