// What one commit does to the rows that its step touched, as plain numbers for each table.
//
// A new optimizer for tables needs its coefficients here, their formulas in optimizer.cc, a loop in
// row_kernels.cc, and the size of its state in common/tables/row_forms.cc.
#ifndef COMMON_OPTIMIZER_ROW_PLAN_H_
#define COMMON_OPTIMIZER_ROW_PLAN_H_

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "common/optimizer/update_plan.h"

namespace shoal {

// torch.optim.SparseAdam, which adds `eps` to the root of the uncorrected second moment. A row's
// state is its first moments and then its second moments.
struct SparseAdamCoefficients {
  float one_minus_beta1;
  float one_minus_beta2;
  float step_size;  // The rate, with both bias corrections.
  float eps;
};

// torch.optim.Adagrad. A row's state is the sum of squares of each element's gradients.
struct AdagradCoefficients {
  float lr;
  float eps;
};

// FBGEMM's EXACT_ROWWISE_ADAGRAD. A row's state is one number, the sum of its gradients' mean
// squares.
struct RowwiseAdagradCoefficients {
  float lr;
  float eps;
};

// SGD without momentum, which keeps no state.
struct RowSgdCoefficients {
  float lr;
};

// Under NoUpdate no row is created, changed or counted.
using RowRule = std::variant<NoUpdate, SparseAdamCoefficients, AdagradCoefficients,
                             RowwiseAdagradCoefficients, RowSgdCoefficients>;

struct RowUpdate {
  RowRule rule;
  float gradient_scale = 0;                   // The rule sees the step's sum times this.
  std::optional<std::array<float, 2>> clamp;  // Bounds on an updated row's weights.
};

// One entry for each table of the model, in order.
using RowPlan = std::vector<RowUpdate>;

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_ROW_PLAN_H_
