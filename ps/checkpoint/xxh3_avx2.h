#ifndef PS_CHECKPOINT_XXH3_AVX2_H_
#define PS_CHECKPOINT_XXH3_AVX2_H_

#include <cstddef>

namespace shoal::ps {

// XXH3_64bits_update for a processor that has AVX2, at twice the rate of the prebuilt library,
// which uses only SSE2. `state` is an XXH3_state_t.
void UpdateXxh3WithAvx2(void* state, const char* bytes, size_t size);

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_XXH3_AVX2_H_
