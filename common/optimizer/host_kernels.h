// The loops over parameters in host memory, on the best instruction set that the machine has. Every
// instruction set gives the same bits.
#ifndef COMMON_OPTIMIZER_HOST_KERNELS_H_
#define COMMON_OPTIMIZER_HOST_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "common/optimizer/update_plan.h"

namespace shoal {

// sum[i] += values[i]; the spans have one size.
void AddInto(absl::Span<const float> values, absl::Span<float> sum);
void AddInto(absl::Span<const int64_t> values, absl::Span<int64_t> sum);

// Turns `count` fixed-point sums into as many floats, which start at the same address.
void FixedPointToFloats(std::byte* values, size_t count);

// Norms are summed in fp32 within blocks of this many values, few enough to stay accurate.
inline constexpr int64_t kNormBlock = 512;

// Adds the blocks' squared norms in order. The result is not finite if a value or its square is
// not.
double SquaredNorm(absl::Span<const float> values);

// The state of some consecutive parameters.
template <typename Float>
struct HostArrays {
  Float* weights;
  Float* first_moment;
  Float* second_moment;
};

// Each update scales the gradient and writes moments and weights in one pass. Each array of `after`
// may be that of `before`. SgdUpdate does not touch the second moment.
void AdamwUpdate(const AdamwCoefficients& coefficients, absl::Span<const float> gradient,
                 HostArrays<const float> before, HostArrays<float> after);
void SgdUpdate(const SgdCoefficients& coefficients, absl::Span<const float> gradient,
               HostArrays<const float> before, HostArrays<float> after);

struct SquaredNorms {
  double weights = 0;
  double direction = 0;
};

// Returns the squared norms that LAMB needs: of the weights, and of what AdamwUpdate would subtract
// from them. `coefficients` must be for a rate of 1.
SquaredNorms MeasureUpdate(const AdamwCoefficients& coefficients, absl::Span<const float> gradient,
                           HostArrays<const float> before);

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_HOST_KERNELS_H_
