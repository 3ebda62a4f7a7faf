#ifndef PS_TABLE_ROW_SUM_H_
#define PS_TABLE_ROW_SUM_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "common/base/exact_sum.h"
#include "common/tables/row_block.h"
#include "common/tensors/table_spec.h"
#include "ps/table/id_map.h"

namespace shoal::ps {

// A row of a push whose id has been checked. The id is a copy, because a peer can change a payload
// that lies in shared memory.
struct PushedRow {
  int64_t id;
  int32_t bucket;    // The bucket's index in its shard.
  int32_t position;  // The row's place in its section.
};

// One step's gradient for some rows of one table, in the order in which their ids first came.
class RowSum {
 public:
  struct Row {
    int64_t id;
    int32_t bucket;
    int32_t count;  // How often the id was used, up to kMaxMinCount. 0 unless the table counts.
  };

  RowSum(const TableSpec& table, bool fixed_point, HeapAccount& account);

  // Empties the sum, and keeps its memory.
  void Clear();
  // Adds the records that `rows` name in `section`, which is in GradientsForm.
  void Add(const RowSection& section, absl::Span<const PushedRow> rows);
  // Call after the last Add, and before the gradients or their norms are read.
  void Complete();

  absl::Span<const Row> rows() const { return rows_; }
  const float* Gradient(size_t row) const { return floats_.data() + row * width_; }
  const ExactSum& squared_norms() const { return squared_norms_; }

 private:
  template <typename T>
  using Array = std::vector<T, HeapAllocator<T>>;

  template <typename Number>
  void AddTo(Array<Number>& sums, const RowSection& section, absl::Span<const PushedRow> rows);

  size_t width_;
  bool counts_;
  bool fixed_point_;
  IdMap places_;  // Each id's place in `rows_`.
  Array<Row> rows_;
  Array<int64_t> integers_;  // The gradients in fixed point, which Complete turns into floats.
  Array<float> floats_;
  ExactSum squared_norms_;
};

}  // namespace shoal::ps

#endif  // PS_TABLE_ROW_SUM_H_
