// The int8 form of weights, for a reader that holds earlier ones. Each block of weights is rounded
// to the multiples of a power of two, its spacing, and a change carries only the lowest byte of
// each multiple. The reader takes the multiple with that byte which is nearest to what it holds.
//
// So all readers that are within reach end with the same bits, whatever each began with, and
// applying a change twice does no harm. The error is at most half the spacing, and never builds up,
// because every version is rounded from the true weights.
//
// A change is a checksum of the rounded weights, then each block's exponent, then the bytes.
#ifndef COMMON_PROTOCOL_WEIGHT_CHANGES_H_
#define COMMON_PROTOCOL_WEIGHT_CHANGES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "common/protocol/payload.h"

namespace shoal {

inline constexpr size_t kChangeBlock = 256;

constexpr size_t ChangeBlocks(size_t weights) {
  return (weights + kChangeBlock - 1) / kChangeBlock;
}
constexpr size_t ChangeBytes(size_t weights) {
  return sizeof(uint32_t) + ChangeBlocks(weights) + weights;
}

// The vectors have a bound for each block.
struct WeightChange {
  Payload payload;
  std::vector<float> moves;   // How far the rounded weights are from those `before`.
  std::vector<float> errors;  // How far the rounded weights are from the true ones.
};

// Sets `rounded`, which may be `before`, from `weights`. The change serves every reader whose
// weights differ from `before` by at most each block's `reach`. A block's error is under 1/126 of
// its reach plus its move, or else 2^-22 of its largest weight. Returns nothing, leaving `rounded`
// undefined, if any of these numbers is huge or not finite.
std::optional<WeightChange> MakeChange(absl::Span<const float> weights, const float* before,
                                       absl::Span<const float> reach, float* rounded);

// Turns `weights` into the rounded weights of `change`, which may hold any bytes. Returns false,
// leaving them undefined, if the change is malformed or the weights were out of its reach.
[[nodiscard]] bool ApplyChange(const Payload& change, absl::Span<float> weights);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_WEIGHT_CHANGES_H_
