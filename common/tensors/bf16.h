// bfloat16: the upper half of a float's bits.
#ifndef COMMON_TENSORS_BF16_H_
#define COMMON_TENSORS_BF16_H_

#include <cstdint>

#include "absl/types/span.h"

namespace shoal {

// Rounds to the nearest value, with ties to even. NaN stays NaN.
void ToBf16(absl::Span<const float> values, uint16_t* halves);
void FromBf16(absl::Span<const uint16_t> halves, float* values);
// sums[i] += halves[i]
void AddBf16(absl::Span<const uint16_t> halves, float* sums);

}  // namespace shoal

#endif  // COMMON_TENSORS_BF16_H_
