#include "ps/coordinator/soonest_shares.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace shoal::ps {
namespace {

constexpr int kBisections = 32;

// Each taker in turn takes all that it can finish by `deadline`, which may leave units over.
std::vector<int64_t> SharesBy(double deadline, int64_t units, absl::Span<const Taker> takers,
                              WorkBefore work_before) {
  std::vector<int64_t> shares;
  shares.reserve(takers.size());
  for (int64_t begin = 0; const Taker& taker : takers) {
    const double reach = work_before(begin) + (deadline - taker.busy_seconds) * taker.speed;
    int64_t end = begin;
    // Among many takers a share is a small part of the units, so the search begins near.
    int64_t stride = 1;
    for (; end + stride <= units && work_before(end + stride) <= reach; stride *= 2) end += stride;
    for (int64_t too_far = std::min(end + stride, units + 1); too_far - end > 1;) {
      const int64_t middle = std::midpoint(end, too_far);
      (work_before(middle) <= reach ? end : too_far) = middle;
    }
    shares.push_back(end - begin);
    begin = end;
  }
  return shares;
}

}  // namespace

double SecondsUntilDone(absl::Span<const int64_t> shares, absl::Span<const Taker> takers,
                        WorkBefore work_before) {
  double latest = 0;
  int64_t begin = 0;
  for (size_t i = 0; i < shares.size(); begin += shares[i++]) {
    if (shares[i] == 0) continue;
    const double work = work_before(begin + shares[i]) - work_before(begin);
    latest = std::max(latest, takers[i].busy_seconds + work / takers[i].speed);
  }
  return latest;
}

std::vector<int64_t> SoonestShares(int64_t units, absl::Span<const Taker> takers,
                                   WorkBefore work_before) {
  std::vector<int64_t> best(takers.size());
  const auto fastest = std::ranges::max_element(takers, {}, &Taker::speed);
  best[fastest - takers.begin()] = units;
  double too_soon = 0;
  // The bound leaves room for the earlier takers to win a tie with the fastest.
  double enough = 2 * SecondsUntilDone(best, takers, work_before);
  for (int bisection = 0; bisection < kBisections; ++bisection) {
    const double deadline = std::midpoint(too_soon, enough);
    std::vector<int64_t> shares = SharesBy(deadline, units, takers, work_before);
    const bool suffices = std::accumulate(shares.begin(), shares.end(), int64_t{0}) == units;
    (suffices ? enough : too_soon) = deadline;
    if (suffices) best = std::move(shares);
  }
  return best;
}

}  // namespace shoal::ps
