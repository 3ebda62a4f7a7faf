#ifndef PS_COORDINATOR_STUCK_WATCH_H_
#define PS_COORDINATOR_STUCK_WATCH_H_

#include <map>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// Tells a worker whose computing thread hangs, while its heartbeats go on, from one that is slow.
// The measure is how long other leases of the same kind have taken. Times are Node::awake.
class StuckWatch {
 public:
  // `timeout` is cluster.stuck_timeout_s, which overrides the measure.
  explicit StuckWatch(std::optional<absl::Duration> timeout) : timeout_(timeout) {}

  void OnResult(PeerId worker, const LeaseResult& result);
  void Remove(PeerId worker);

  // Call regularly with the lease that the worker should be computing, if any. Returns for how long
  // it has been, once that is too long; the next worker then gets twice the time. With `job_done`,
  // only the job's end waits for the worker, so little is lost by giving up on it early.
  std::optional<absl::Duration> Review(PeerId worker, const std::optional<Lease>& computing,
                                       bool job_done, absl::Duration now);

 private:
  struct Worker {
    std::optional<Lease> lease;
    absl::Duration since;
  };

  // The longest that a lease like this one has taken, if any has finished.
  std::optional<absl::Duration> Longest(const Lease& lease) const;
  absl::Duration Limit(PeerId worker, const Lease& lease, bool job_done) const;

  std::optional<absl::Duration> timeout_;
  absl::flat_hash_map<PeerId, Worker> workers_;
  // The workers that have finished a training lease, and so have loaded all that they need.
  absl::flat_hash_set<PeerId> warm_;
  std::map<LeaseKind, absl::Duration> longest_per_sample_;
  absl::Duration longest_lease_;
  std::optional<Lease> last_stuck_;
  double leniency_ = 1;  // Doubles while workers keep getting stuck in the round of last_stuck_.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_STUCK_WATCH_H_
