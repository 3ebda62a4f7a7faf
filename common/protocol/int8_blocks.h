// The int8 form of a gradient. Values go in blocks, each a bf16 scale followed by one signed byte a
// value, and a value is its byte times the scale. That product is exact, so every processor and
// store reads the same floats.
#ifndef COMMON_PROTOCOL_INT8_BLOCKS_H_
#define COMMON_PROTOCOL_INT8_BLOCKS_H_

#include <cstddef>
#include <cstdint>

#include "absl/types/span.h"
#include "common/base/philox.h"

namespace shoal {

inline constexpr size_t kInt8Block = 128;

// Names the random numbers that round one chunk of one lease's gradient.
struct RoundingNoise {
  PhiloxKey key = {};
  uint32_t step = 0;
  uint32_t first_sample = 0;
  uint32_t chunk = 0;
};

constexpr size_t Int8Bytes(size_t count) {
  return count + (count + kInt8Block - 1) / kInt8Block * sizeof(uint16_t);
}

// Rounds each value up or down at random, so that its expectation is the value itself. The scale is
// about 1/127 of the block's largest magnitude. Zeros stay zero, and a block with a value that is
// not finite becomes NaN. `position`, where the values begin in their chunk, picks their noise.
void ToInt8Blocks(absl::Span<const float> values, const RoundingNoise& noise, uint32_t position,
                  std::byte* blocks);

// `blocks` has Int8Bytes for the size of the span, and may have any content and alignment.
void FromInt8Blocks(const std::byte* blocks, absl::Span<float> values);
void AddInt8Blocks(const std::byte* blocks, absl::Span<float> sums);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_INT8_BLOCKS_H_
