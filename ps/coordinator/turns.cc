#include "ps/coordinator/turns.h"

#include <algorithm>
#include <cmath>

namespace shoal::ps {
namespace {

constexpr absl::Duration kLongestExpectation = absl::Minutes(2);
constexpr double kShortestTurnSeconds = 1;

}  // namespace

int64_t Turns::Count(double seconds, int workers, absl::Duration overhead,
                     absl::Duration now) const {
  if (!expected_ || now - expected_->since > kLongestExpectation) return 1;
  const double wait = absl::ToDoubleSeconds(std::max(expected_->wait, now - expected_->since));
  // Each turn costs its worker the overhead, and the new worker is idle for about half a turn. This
  // length makes the sum of both least, over all workers and the whole wait.
  const double turn = std::sqrt(2 * absl::ToDoubleSeconds(overhead) * wait * workers);
  const double turns = seconds / std::max(turn, kShortestTurnSeconds);
  return std::llround(std::clamp<double>(turns, 1, INT32_MAX));
}

}  // namespace shoal::ps
