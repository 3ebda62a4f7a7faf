// What one commit does to each tensor, as plain numbers that any store can apply.
//
// A new optimizer needs its coefficients here, their formulas in optimizer.cc, and a loop in each
// store. The host's loops are in host_kernels.cc, and host_update.cc calls them. Those of
// a GPU are in worker/backend/cuda/kernels/store.cu.
#ifndef COMMON_OPTIMIZER_UPDATE_PLAN_H_
#define COMMON_OPTIMIZER_UPDATE_PLAN_H_

#include <array>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

namespace shoal {

// Leaves weights and moments as they are.
struct NoUpdate {};

// AdamW, as PyTorch computes it.
struct AdamwCoefficients {
  float gradient_scale;
  float decay;  // What weights are multiplied by first: 1 - lr * weight_decay.
  // 1 - beta is rounded from doubles: subtracting a rounded 0.999 would lose three digits.
  float one_minus_beta1;
  float beta2;
  float one_minus_beta2;
  float step_size;    // lr, over the first moment's bias correction.
  float root_factor;  // 1 over the root of the second moment's bias correction.
  float eps;
  float weight_decay;  // Read only by LAMB's measurement; an update uses `decay`.
};

// PyTorch's SGD without dampening. The first moment is the momentum buffer; the second is unused.
struct SgdCoefficients {
  float gradient_scale;
  float weight_decay;  // This multiple of the weights is added to the gradient.
  float momentum;
  bool nesterov;
  float lr;
};

// A running statistic becomes kept * value + taken * (the step's sum). Its moments are unused.
struct StatisticCoefficients {
  float kept;
  float taken;
};

struct TensorUpdate {
  int64_t end;  // Where the tensor ends in the flat space, and the next one begins.
  std::variant<NoUpdate, AdamwCoefficients, SgdCoefficients, StatisticCoefficients> rule;
  std::optional<std::array<float, 2>> clamp;  // Bounds on the weights, applied after the rule.
};

// One entry for each tensor of the model, in order.
using UpdatePlan = std::vector<TensorUpdate>;

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_UPDATE_PLAN_H_
