#ifndef COMMON_PROTOCOL_STREAMED_UNPACK_H_
#define COMMON_PROTOCOL_STREAMED_UNPACK_H_

#include <cstdint>

#include "absl/types/span.h"
#include "common/protocol/messages.h"

namespace shoal {

// A flat space of more values than this leaves the cache before a pull of it has ended.
inline constexpr int64_t kMostCachedValues = 16 << 20;

// Does what Unpack does, for a chunk that would not stay in the cache. Whole chunks in fp32 and
// bf16 are written past the cache, which saves reading their old values from memory.
void UnpackPastCache(const Packing& packing, const Payload& packed, absl::Span<float> chunk);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_STREAMED_UNPACK_H_
