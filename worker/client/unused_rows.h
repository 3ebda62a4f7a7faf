#ifndef WORKER_CLIENT_UNUSED_ROWS_H_
#define WORKER_CLIENT_UNUSED_ROWS_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "common/tensors/flat_range.h"

namespace shoal::worker {

// Finds the rows of a lookup table that a lease does not use, for LeaseLoop::PullWeights.
class UnusedRows {
 public:
  // `table` is a range of the flat space. No row is in use at first.
  UnusedRows(FlatRange table, int64_t row_size)
      : table_(table), row_size_(row_size), used_(table.size() / row_size) {}

  void MarkUsed(absl::Span<const int32_t> rows);

  // Returns the rows that were not marked since the last call, as rising ranges of the flat space.
  std::vector<FlatRange> Take();

 private:
  FlatRange table_;
  int64_t row_size_;
  std::vector<char> used_;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_UNUSED_ROWS_H_
