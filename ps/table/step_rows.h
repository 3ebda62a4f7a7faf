#ifndef PS_TABLE_STEP_ROWS_H_
#define PS_TABLE_STEP_ROWS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "common/base/exact_sum.h"
#include "common/tables/row_block.h"
#include "ps/table/bucket_share.h"
#include "ps/table/payload_buffers.h"
#include "ps/table/row_sum.h"
#include "ps/table/table_store_spec.h"

namespace shoal::ps {

// A lease's gradient that has been checked, with its rows sorted by table and by group of buckets.
struct CheckedRows {
  // Returns nothing unless `payload` is in GradientsForm, and has only ids that their tables have,
  // that are in `share`, and that are not of a frozen table. Padding ids are left out.
  static std::optional<CheckedRows> Check(const Payload& payload, bool fixed_point,
                                          const TableStoreSpec& spec, const BucketShare& share);

  RowBlock block;
  // The rows of table t in group g are parts[t * groups + g].
  std::vector<std::vector<PushedRow>> parts;
};

// One step's gradient for all the rows of a shard: a RowSum for each table and group of buckets.
class StepRows {
 public:
  // `spec` must outlive the sum.
  StepRows(const TableStoreSpec& spec, int groups, bool fixed_point);

  // Empties the sum, and keeps its memory.
  void Clear();
  // `last` completes the sum, after which it may be read.
  void Add(const CheckedRows& rows, bool last);

  // The sum of table t in group g is parts()[t * groups + g].
  const std::vector<RowSum>& parts() const { return parts_; }
  int64_t RowsOf(size_t table) const;
  // See TableStoreSpec::Work.
  int64_t Work() const;
  ExactSum SquaredNorms() const;
  // Returns the sum as one lease's gradient in floats.
  Payload Write(PayloadBuffers& buffers) const;

  int64_t bytes() const { return account_.bytes; }

 private:
  const TableStoreSpec& spec_;
  int groups_;
  PageHeap heap_;
  HeapAccount account_{heap_};
  std::vector<RowSum> parts_;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_STEP_ROWS_H_
