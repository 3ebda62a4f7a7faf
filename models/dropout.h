// Which elements dropout keeps. The answer depends on the seed, the step, the sample and the
// element alone, so it is the same on every device and however samples are grouped.
#ifndef MODELS_DROPOUT_H_
#define MODELS_DROPOUT_H_

#include <cstdint>

#include "common/base/philox.h"

namespace shoal {

// One use of dropout in one step. Everything is constexpr, which lets CUDA kernels call it.
struct Dropout {
  // One Philox block decides eight neighbouring columns, with 16 bits each.
  static constexpr int kColumnsPerBlock = 8;

  float rate = 0;  // In [0, 1); 0 is off.
  PhiloxKey key = {};
  uint32_t step = 0;
  uint32_t site = 0;  // Tells apart the uses of dropout within a model; under 65,536.

  // An element is kept if its 16 bits are at least this.
  constexpr uint32_t threshold() const { return static_cast<uint32_t>(rate * 65536); }

  // What kept elements are multiplied by.
  constexpr float scale() const { return 1 / (1 - rate); }

  // `row` counts within the sample: a token's position, or AttentionRow.
  constexpr PhiloxBlock Counter(uint32_t sample, uint32_t row, uint32_t column) const {
    return {site << 16 | column / kColumnsPerBlock, row, sample, step};
  }

  // The definition that every device must match: scale() for a kept element, else 0.
  constexpr float Factor(uint32_t sample, uint32_t row, uint32_t column) const {
    const PhiloxBlock block = Philox(key, Counter(sample, row, column));
    const uint32_t bits = block[column % kColumnsPerBlock / 2] >> (column % 2 * 16) & 0xFFFF;
    return bits >= threshold() ? scale() : 0;
  }

  // The row of a query's attention probabilities, whose columns are the keys' positions.
  static constexpr uint32_t AttentionRow(uint32_t head, uint32_t query_position) {
    return head << 16 | query_position;
  }
};

}  // namespace shoal

#endif  // MODELS_DROPOUT_H_
