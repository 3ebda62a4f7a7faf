// Converts between a chunk's values and the payload that carries some or all of them. `value_bytes`
// is the size of a value in memory: 4, or 8 in fixed point, which has no narrow form. Every
// function that takes a packing needs one that Suits the chunk. Here int8 is a gradient's form, in
// which each part begins a new block; weight_changes.h has that of weights.
#ifndef COMMON_PROTOCOL_PACKING_H_
#define COMMON_PROTOCOL_PACKING_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/int8_blocks.h"
#include "common/protocol/messages.h"

namespace shoal {

// Returns a chunk's format in a job whose weights are sent as `wire`. Statistics are never rounded,
// because they include counters and tables of constants.
inline WireFormat FormatOf(const ChunkLayout& layout, int chunk, WireFormat wire) {
  return layout.HoldsStatistics(chunk) ? WireFormat::kFp32 : wire;
}

// Whether `packing` can be applied to a chunk of `size` values.
bool Suits(const Packing& packing, int64_t size, size_t value_bytes = sizeof(float));

size_t PackedBytes(const Packing& packing, int64_t size, size_t value_bytes = sizeof(float));

// Returns `chunk` itself, with no copy, if the packing changes nothing. Only int8 uses `noise`.
Payload Pack(const Packing& packing, const Payload& chunk, size_t value_bytes = sizeof(float),
             const RoundingNoise& noise = {});

// Sets the values that `packed` carries, and leaves the others.
void Unpack(const Packing& packing, const Payload& packed, absl::Span<float> chunk);

// Adds the values that `packed` carries in int8.
void AddInt8(const Packing& packing, const Payload& packed, absl::Span<float> chunk);

// Returns the values that `packed` carries in int8 as the same parts in fp32.
Payload WidenInt8(const Packing& packing, const Payload& packed, int64_t size);

// Calls visit(first in the chunk, first among the carried values, count) for each run of carried
// values.
template <typename Visit>
void ForEachPart(const Packing& packing, int64_t size, const Visit& visit) {
  if (!packing.parts) return visit(int64_t{0}, int64_t{0}, size);
  int64_t packed = 0;
  for (const FlatRange& part : *packing.parts) {
    visit(part.begin, packed, part.size());
    packed += part.size();
  }
}

// The parts of the chunk that lies at `chunk` in the flat space, less `unused`, which rises without
// overlap.
Packing::Parts UsedParts(FlatRange chunk, absl::Span<const FlatRange> unused);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_PACKING_H_
