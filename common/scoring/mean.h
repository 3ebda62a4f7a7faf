#ifndef COMMON_SCORING_MEAN_H_
#define COMMON_SCORING_MEAN_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace shoal {

// A mean in the making. Adding loses no digit of any term, so means add up to the same bits in any
// order and grouping, unless a partial sum overflows.
struct Mean {
  // Each part of `remainder` is below 2^-52 of the one before, so a double's range has room for no
  // more than this.
  static constexpr int kMaxRemainderParts = 41;

  double sum = 0;  // The double that is nearest to the terms' sum.
  int64_t count = 0;
  // What `sum` leaves out of the exact sum, the largest part first. Empty if `sum` is not finite.
  std::vector<double> remainder;

  // Ignores a sum that is not finite if its count is 0, since the mean of no values is NaN.
  Mean& operator+=(const Mean& other);

  // Returns NaN if the count is 0.
  double value() const;

  bool operator==(const Mean&) const = default;
};

using Means = std::map<std::string, Mean, std::less<>>;

}  // namespace shoal

#endif  // COMMON_SCORING_MEAN_H_
