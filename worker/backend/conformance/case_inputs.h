// What the cases of cases.h share.
#ifndef WORKER_BACKEND_CONFORMANCE_CASE_INPUTS_H_
#define WORKER_BACKEND_CONFORMANCE_CASE_INPUTS_H_

#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

#include "models/device.h"

namespace shoal::conformance {

// `count` scattered values below `limit`, the first of them the largest allowed.
inline std::vector<int32_t> Scattered(int count, int limit) {
  std::vector<int32_t> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = (limit - 1 + i * 7919 + i * i / 3) % limit;
  return values;
}

// Returns the AttentionShape::offsets of sequences with these lengths.
inline std::vector<int32_t> OffsetsOf(const std::vector<int>& lengths) {
  std::vector<int32_t> offsets(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), offsets.begin() + 1);
  return offsets;
}

// Calls `backward` with both of a layer's gradients, and with each alone.
inline void ForEachPart(AffineGradient d_layer,
                        const std::function<void(AffineGradient)>& backward) {
  backward(d_layer);
  backward({d_layer.weight, nullptr});
  backward({nullptr, d_layer.bias});
}

}  // namespace shoal::conformance

#endif  // WORKER_BACKEND_CONFORMANCE_CASE_INPUTS_H_
