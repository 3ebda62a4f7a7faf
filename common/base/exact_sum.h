#ifndef COMMON_BASE_EXACT_SUM_H_
#define COMMON_BASE_EXACT_SUM_H_

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace shoal {

// The sum of the magnitudes of up to 2^32 floats. Nothing is rounded until it is read, so it has
// the same bits in any order and grouping.
struct ExactSum {
  static constexpr int kExponentsPerBin = 8;
  static constexpr int kFiniteBins = 256 / kExponentsPerBin;

  void Add(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t exponent = bits >> 23 & 0xff;
    const uint64_t fraction = bits & 0x7fffff;
    if (exponent == 0xff) {
      ++bins[kFiniteBins];
    } else if (exponent == 0) {
      bins[0] += fraction << 1;
    } else {
      bins[exponent / kExponentsPerBin] += (fraction | 0x800000) << exponent % kExponentsPerBin;
    }
  }

  ExactSum& operator+=(const ExactSum& other) {
    for (int bin = 0; bin <= kFiniteBins; ++bin) bins[bin] += other.bins[bin];
    return *this;
  }

  // Returns NaN if an addend was not finite.
  double value() const {
    if (bins[kFiniteBins] > 0) return NAN;
    double total = 0;
    for (int bin = 0; bin < kFiniteBins; ++bin) {
      total += std::ldexp(static_cast<double>(bins[bin]), bin * kExponentsPerBin - 150);
    }
    return total;
  }

  bool operator==(const ExactSum&) const = default;

  // Bin b counts units of 2^(8b - 150). The last one counts the addends that were not finite.
  std::array<uint64_t, kFiniteBins + 1> bins = {};
};

}  // namespace shoal

#endif  // COMMON_BASE_EXACT_SUM_H_
