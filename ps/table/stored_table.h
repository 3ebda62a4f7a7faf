#ifndef PS_TABLE_STORED_TABLE_H_
#define PS_TABLE_STORED_TABLE_H_

#include <array>
#include <cstdint>

#include "absl/types/span.h"
#include "common/optimizer/row_plan.h"
#include "common/tables/initial_rows.h"
#include "ps/table/bucket_share.h"
#include "ps/table/row_sum.h"
#include "ps/table/table_section.h"

namespace shoal::ps {

// What one copy of a shard stores of one table, and the rules by which ids get rows.
class StoredTable {
 public:
  // `row_bytes` is the size of a row's record in StateForm. The other arguments must outlive the
  // table.
  StoredTable(const TableSpec& table, int64_t seed, int row_bytes, const BucketShare& share,
              int64_t version, RecordMemory& memory);

  TableSection& rows() { return rows_; }
  TableSection& candidates() { return candidates_; }

  // Writes the weights of `ids` back to back. Returns false if one is no id of this table and
  // shard. Threads may read at once.
  bool Read(absl::Span<const int64_t> ids, float* weights) const;

  // Counts, admits and updates the rows of `sum`, for the next version. Threads may apply sums of
  // different groups of buckets at once.
  void Apply(const RowSum& sum, const RowUpdate& update);

 private:
  using BatchMask = std::array<bool, kRecordBatchSize>;

  // Adds the step's counts for those of `rows` that have no row alive in `found`, and returns which
  // of them remain candidates.
  BatchMask Count(absl::Span<const RowSum::Row> rows, absl::Span<const RecordRef> found);

  const TableSpec& table_;
  const BucketShare& share_;
  InitialRows initial_rows_;
  TableSection rows_;
  TableSection candidates_;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_STORED_TABLE_H_
