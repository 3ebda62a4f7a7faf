#ifndef COMMON_BASE_PERMUTATION_H_
#define COMMON_BASE_PERMUTATION_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "common/base/philox.h"

namespace shoal {

// A random order of the numbers below `size`, with no table. A Feistel network permutes the numbers
// of an even bit width; applying it until the result is below `size` again ("cycle walking")
// permutes those.
class Permutation {
 public:
  // `size` is from 1 to 2^62. Each `variant`, such as an epoch, gives another order.
  Permutation(PhiloxKey key, uint32_t variant, int64_t size)
      : key_(key),
        variant_(variant),
        size_(size),
        // Halves of under three bits mix poorly.
        half_(std::max<int>(3, (std::bit_width(static_cast<uint64_t>(size - 1)) + 1) / 2)) {}

  int64_t At(int64_t position) const {
    do {
      auto [left, right] = Halves(position);
      for (uint32_t round = 0; round < kRounds; ++round) {
        left = std::exchange(right, left ^ Mix(right, round));
      }
      position = int64_t{left} << half_ | right;
    } while (position >= size_);
    return position;
  }

  // The inverse of At.
  int64_t PositionOf(int64_t value) const {
    do {
      auto [left, right] = Halves(value);
      for (uint32_t round = kRounds; round-- > 0;) {
        right = std::exchange(left, right ^ Mix(left, round));
      }
      value = int64_t{left} << half_ | right;
    } while (value >= size_);
    return value;
  }

 private:
  static constexpr uint32_t kRounds = 8;

  uint32_t mask() const { return (1U << half_) - 1; }
  std::pair<uint32_t, uint32_t> Halves(int64_t x) const {
    return {static_cast<uint32_t>(x >> half_), static_cast<uint32_t>(x) & mask()};
  }
  uint32_t Mix(uint32_t half, uint32_t round) const {
    return Philox(key_, {half, round, variant_, 0})[0] & mask();
  }

  PhiloxKey key_;
  uint32_t variant_;
  int64_t size_;
  int half_;
};

}  // namespace shoal

#endif  // COMMON_BASE_PERMUTATION_H_
