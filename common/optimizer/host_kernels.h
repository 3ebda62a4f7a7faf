// The server's passes over parameters, on the best instruction set that the machine has. Every
// instruction set gives the same bits.
#ifndef COMMON_OPTIMIZER_HOST_KERNELS_H_
#define COMMON_OPTIMIZER_HOST_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"

namespace shoal {

// sum[i] += values[i]; the spans have one size.
void AddInto(absl::Span<const float> values, absl::Span<float> sum);
void AddInto(absl::Span<const int64_t> values, absl::Span<int64_t> sum);

// Turns `count` fixed-point sums into as many floats, which start at the same address.
void FixedPointToFloats(std::byte* values, size_t count);

// Short enough for a sum in fp32 to stay accurate.
inline constexpr int64_t kNormBlock = 512;

// Not finite if a value or its square is not. It is the sum, in order, of those of each kNormBlock.
double SquaredNorm(absl::Span<const float> values);

// The scalars of one AdamW update of one tensor.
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
};

template <typename Float>
struct AdamwArrays {
  Float* weights;
  Float* first_moment;
  Float* second_moment;
};

// Scales the gradient and updates moments and weights in one pass, as PyTorch's AdamW computes
// them. Each array of `after` may be that of `before`.
void AdamwUpdate(const AdamwCoefficients& coefficients, absl::Span<const float> gradient,
                 AdamwArrays<const float> before, AdamwArrays<float> after);

// The scalars of one SGD update of one tensor.
struct SgdCoefficients {
  float gradient_scale;
  float weight_decay;  // Its share of the weights is added to the gradient.
  float momentum;
  bool nesterov;
  float lr;
};

// Likewise as PyTorch's SGD without dampening. The first moment is its momentum buffer, and the
// second is not touched.
void SgdUpdate(const SgdCoefficients& coefficients, absl::Span<const float> gradient,
               AdamwArrays<const float> before, AdamwArrays<float> after);

struct SquaredNorms {
  double weights = 0;
  double direction = 0;
};

// For LAMB: of the weights, and of what AdamwUpdate would take off them at a rate of 1, which is
// the rate that `coefficients` are for. It changes nothing.
SquaredNorms MeasureUpdate(const AdamwCoefficients& coefficients, float weight_decay,
                           absl::Span<const float> gradient, AdamwArrays<const float> before);

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_HOST_KERNELS_H_
