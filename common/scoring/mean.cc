#include "common/scoring/mean.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace shoal {
namespace {

// A number as the exact sum of doubles that are not 0 and whose bits do not overlap, the smallest
// first. This is the expansion of Shewchuk's adaptive precision arithmetic.
using Expansion = std::vector<double>;

// Returns a + b as it rounds, and what the rounding has lost.
std::pair<double, double> SumAndError(double a, double b) {
  if (std::abs(a) < std::abs(b)) std::swap(a, b);
  const double sum = a + b;
  return {sum, b - (sum - a)};
}

void Add(double term, Expansion& parts) {
  size_t kept = 0;
  for (const double part : parts) {
    const auto [sum, error] = SumAndError(term, part);
    if (error != 0) parts[kept++] = error;
    term = sum;
  }
  parts.resize(kept);
  if (term != 0) parts.push_back(term);
}

// The double that is nearest to `parts`.
double Rounded(const Expansion& parts) {
  double total = 0;
  for (size_t index = parts.size(); index-- > 0;) {
    const auto [sum, error] = SumAndError(total, parts[index]);
    total = sum;
    if (error == 0) continue;
    // An error of exactly half a unit was a tie, which the smaller parts break.
    const bool leans_further = index > 0 && (parts[index - 1] < 0) == (error < 0);
    const double neighbor = total + 2 * error;
    return leans_further && neighbor - total == 2 * error ? neighbor : total;
  }
  return total;
}

}  // namespace

Mean& Mean::operator+=(const Mean& other) {
  if (other.count == 0 && !std::isfinite(other.sum)) return *this;
  count += other.count;
  const double plain_sum = sum + other.sum;
  Expansion parts;
  for (const Mean* mean : {&std::as_const(*this), &other}) {
    Add(mean->sum, parts);
    for (const double part : mean->remainder) Add(part, parts);
  }
  remainder.clear();
  const auto is_finite = [](double part) { return std::isfinite(part); };
  if (!std::ranges::all_of(parts, is_finite) || !is_finite(Rounded(parts))) {
    sum = plain_sum;
    return *this;
  }
  // Taking the nearest double off again and again gives one form for each number.
  sum = Rounded(parts);
  Add(-sum, parts);
  while (!parts.empty() && std::ssize(remainder) < kMaxRemainderParts) {
    remainder.push_back(Rounded(parts));
    Add(-remainder.back(), parts);
  }
  return *this;
}

double Mean::value() const { return count == 0 ? NAN : sum / static_cast<double>(count); }

}  // namespace shoal
