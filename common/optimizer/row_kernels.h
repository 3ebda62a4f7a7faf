// The loops over the rows of tables, on the best instruction set that the machine has. Every
// instruction set gives the same bits.
#ifndef COMMON_OPTIMIZER_ROW_KERNELS_H_
#define COMMON_OPTIMIZER_ROW_KERNELS_H_

#include "absl/types/span.h"
#include "common/base/exact_sum.h"
#include "common/optimizer/row_plan.h"

namespace shoal {

// Updates each of `rows`, which is `width` weights and then the rule's state, by the `width` floats
// of its entry in `gradients`.
void UpdateRows(const RowUpdate& update, int width, absl::Span<const float* const> gradients,
                absl::Span<float* const> rows);

// Adds up the squared norms of `rows`, which lie back to back. A row's norm is what SquaredNorm
// gives, rounded to a float.
ExactSum SquaredRowNorms(absl::Span<const float> rows, int width);

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_ROW_KERNELS_H_
