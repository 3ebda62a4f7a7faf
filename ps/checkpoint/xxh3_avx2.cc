// This file is compiled with -mavx2, so it must use no inline function that others share.
#include "ps/checkpoint/xxh3_avx2.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shoal::ps {

void UpdateXxh3WithAvx2(void* state, const char* bytes, size_t size) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state), bytes, size);
}

}  // namespace shoal::ps
