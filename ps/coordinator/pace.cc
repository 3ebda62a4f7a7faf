#include "ps/coordinator/pace.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace shoal::ps {
namespace {

// The weight of the newest measurement, and of one that another worker overtook.
constexpr double kSmoothing = 0.25;
constexpr double kOvertakenSmoothing = 0.6;
constexpr absl::Duration kJitter = absl::Milliseconds(5);
constexpr absl::Duration kFirstProbeInterval = absl::Milliseconds(100);
constexpr absl::Duration kLongestProbeInterval = absl::Seconds(8);
// Workers are left out only if each is this much slower than the fastest, and together they make up
// less than this part of the whole.
constexpr double kVerySlow = 0.25;
constexpr double kNegligible = 0.1;

}  // namespace

void Pace::Measure(const LeaseResult& result, double work, absl::Duration turnaround,
                   absl::Duration usual_overhead) {
  if (result.lease.kind != LeaseKind::kTrain) return;
  warm_ = true;
  const double seconds = std::max(result.compute_seconds,
                                  absl::ToDoubleSeconds(turnaround - 2 * usual_overhead - kJitter));
  const double speed = work / seconds;
  if (!(speed > 0 && std::isfinite(speed))) return;
  // A lease that was abandoned before it was computed shows only that the worker is no faster.
  if (result.compute_seconds == 0 && speed_ > 0 && speed > speed_) return;
  // The first few measurements count equally, so that a slow first lease is soon forgotten.
  const double weight = std::max(1 / static_cast<double>(++measurements_),
                                 result.abandoned ? kOvertakenSmoothing : kSmoothing);
  speed_ = std::lerp(speed_, speed, weight);
}

bool Pace::TakeProbe(absl::Duration now) {
  if (now < next_probe_) return false;
  probe_interval_ = std::clamp(2 * probe_interval_, kFirstProbeInterval, kLongestProbeInterval);
  next_probe_ = now + probe_interval_;
  return true;
}

double SlowestUsefulSpeed(std::vector<double> speeds) {
  double allowance = kNegligible * std::accumulate(speeds.begin(), speeds.end(), 0.0);
  const double very_slow = kVerySlow * std::ranges::max(speeds);
  const auto others =
      std::ranges::partition(speeds, [&](double speed) { return speed < very_slow; });
  std::sort(speeds.begin(), others.begin());
  const auto needed = std::find_if(speeds.begin(), others.begin(),
                                   [&](double speed) { return (allowance -= speed) < 0; });
  return needed == others.begin() ? std::ranges::min(others) : *needed;
}

std::vector<int64_t> Shares(int64_t units, absl::Span<const double> speeds) {
  std::vector<int64_t> shares;
  double remaining_speed = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  // The fastest comes last, and takes what rounding has left.
  for (const double speed : speeds.first(speeds.size() - 1)) {
    shares.push_back(std::min<int64_t>(
        units, std::llround(static_cast<double>(units) * speed / remaining_speed)));
    units -= shares.back();
    remaining_speed -= speed;
  }
  shares.push_back(units);
  return shares;
}

void BalanceShares(absl::Span<const double> costs, absl::Span<const double> speeds,
                   std::vector<int64_t>& shares) {
  double remaining_cost = std::accumulate(costs.begin(), costs.end(), 0.0);
  double remaining_speed = 0;
  size_t takers = 0;
  for (size_t i = 0; i < shares.size(); ++i) {
    if (shares[i] == 0) continue;
    remaining_speed += speeds[i];
    ++takers;
  }
  for (size_t i = 0; i < shares.size(); ++i) {
    if (shares[i] == 0) continue;
    const double due = remaining_cost * speeds[i] / remaining_speed;
    const size_t most = costs.size() - --takers;
    size_t units = takers == 0 ? most : 1;
    double cost = costs[0];
    for (; units < most && cost + costs[units] / 2 < due; ++units) cost += costs[units];
    shares[i] = static_cast<int64_t>(units);
    costs.remove_prefix(units);
    remaining_cost -= cost;
    remaining_speed -= speeds[i];
  }
}

}  // namespace shoal::ps
