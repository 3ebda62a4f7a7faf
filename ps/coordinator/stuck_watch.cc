#include "ps/coordinator/stuck_watch.h"

#include <algorithm>

namespace shoal::ps {
namespace {

constexpr int kTimesLongest = 20;
constexpr absl::Duration kLeastLimit = absl::Minutes(2);
constexpr absl::Duration kLeastLimitWhileCold = absl::Minutes(10);
constexpr absl::Duration kLeastLimitWhenDone = absl::Seconds(10);
constexpr absl::Duration kUnmeasuredLimit = absl::Hours(1);

LeaseKind MeasuredAs(const Lease& lease) {
  return lease.kind == LeaseKind::kCheck ? LeaseKind::kTrain : lease.kind;
}

bool SameRound(const Lease& a, const std::optional<Lease>& b) {
  return b && a.kind == b->kind && a.step == b->step;
}

}  // namespace

void StuckWatch::OnResult(PeerId worker, const LeaseResult& result) {
  if (result.compute_seconds == 0) return;
  const absl::Duration taken = absl::Seconds(result.compute_seconds);
  absl::Duration& longest = longest_per_sample_[MeasuredAs(result.lease)];
  longest = std::max(longest, taken / result.lease.size());
  longest_lease_ = std::max(longest_lease_, taken);
  if (MeasuredAs(result.lease) == LeaseKind::kTrain) warm_.insert(worker);
}

void StuckWatch::Remove(PeerId worker) {
  workers_.erase(worker);
  warm_.erase(worker);
}

std::optional<absl::Duration> StuckWatch::Longest(const Lease& lease) const {
  const auto longest = longest_per_sample_.find(MeasuredAs(lease));
  if (longest == longest_per_sample_.end()) return std::nullopt;
  return longest->second * lease.size();
}

absl::Duration StuckWatch::Limit(PeerId worker, const Lease& lease, bool job_done) const {
  if (job_done) {
    return std::min(timeout_.value_or(absl::InfiniteDuration()),
                    kLeastLimitWhenDone + 2 * longest_lease_);
  }
  if (timeout_) return *timeout_;
  const std::optional<absl::Duration> longest = Longest(lease);
  absl::Duration least = warm_.contains(worker) ? kLeastLimit : kLeastLimitWhileCold;
  // A script's last evaluation may well be a thorough one, after many quick ones.
  if (!longest || lease.kind == LeaseKind::kEvaluate) least = kUnmeasuredLimit;
  const absl::Duration limit =
      std::max(kTimesLongest * longest.value_or(absl::ZeroDuration()), least);
  return SameRound(lease, last_stuck_) ? limit * leniency_ : limit;
}

std::optional<absl::Duration> StuckWatch::Review(PeerId id, const std::optional<Lease>& computing,
                                                 bool job_done, absl::Duration now) {
  Worker& worker = workers_[id];
  if (worker.lease != computing) {
    worker.lease = computing;
    worker.since = now;
    return std::nullopt;
  }
  if (!computing || now - worker.since <= Limit(id, *computing, job_done)) return std::nullopt;
  leniency_ = SameRound(*computing, last_stuck_) ? 2 * leniency_ : 2;
  last_stuck_ = computing;
  return now - worker.since;
}

}  // namespace shoal::ps
