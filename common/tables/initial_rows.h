#ifndef COMMON_TABLES_INITIAL_ROWS_H_
#define COMMON_TABLES_INITIAL_ROWS_H_

#include <cstdint>
#include <optional>

#include "common/base/philox.h"
#include "common/tensors/table_spec.h"

namespace shoal {

// The values of the rows that a table does not store: normal with the table's init_std, and a
// function of the seed, the table's name and the id. Checkpoints leave such rows out, so the bits
// are the same on every machine, and must never change. Thread-safe.
class InitialRows {
 public:
  InitialRows(int64_t seed, const TableSpec& table);

  // Writes the table's `width` floats to `row`.
  void Write(int64_t id, float* row) const;

 private:
  PhiloxKey key_;
  int width_;
  float deviation_;
  std::optional<int64_t> padding_id_;
};

}  // namespace shoal

#endif  // COMMON_TABLES_INITIAL_ROWS_H_
