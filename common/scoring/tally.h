#ifndef COMMON_SCORING_TALLY_H_
#define COMMON_SCORING_TALLY_H_

#include <cmath>
#include <cstdint>

namespace shoal {

// What some samples came to. Sums and counts, never means, so that tallies add up to the same
// however the samples were divided.
struct Tally {
  double loss_sum = 0;
  int64_t count = 0;  // The targets, by which the loss and its gradient are divided.

  Tally& operator+=(const Tally& other) {
    loss_sum += other.loss_sum;
    count += other.count;
    return *this;
  }

  double mean_loss() const { return loss_sum / static_cast<double>(count); }

  bool operator==(const Tally&) const = default;
};

// Rounds to 24 bits, and to a multiple of 2^-24. Doubles add such numbers exactly as long as the
// sum is below 2^29, or below 2^29 times the smallest of them, as with the large losses of a
// regression.
inline double RoundForExactSums(double loss) {
  return std::rint(double{static_cast<float>(loss)} * 0x1p24) / 0x1p24;
}

}  // namespace shoal

#endif  // COMMON_SCORING_TALLY_H_
