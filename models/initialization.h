// Random initial weights. An element's value depends on the seed and on its place in the flat
// space, `weights`, alone.
#ifndef MODELS_INITIALIZATION_H_
#define MODELS_INITIALIZATION_H_

#include <cstdint>

#include "absl/types/span.h"
#include "common/tensors/parameters.h"

namespace shoal {

// Draws `tensor` from a normal distribution with mean zero.
void FillNormal(uint64_t seed, const Parameter& tensor, float deviation, absl::Span<float> weights);

// Draws `tensor` uniformly between -bound and bound.
void FillUniform(uint64_t seed, const Parameter& tensor, float bound, absl::Span<float> weights);

void FillConstant(const Parameter& tensor, float value, absl::Span<float> weights);

}  // namespace shoal

#endif  // MODELS_INITIALIZATION_H_
