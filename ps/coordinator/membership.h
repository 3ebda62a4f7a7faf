#ifndef PS_COORDINATOR_MEMBERSHIP_H_
#define PS_COORDINATOR_MEMBERSHIP_H_

#include <map>
#include <optional>
#include <string>

#include "ps/coordinator/context.h"
#include "ps/coordinator/lifecycle.h"
#include "ps/coordinator/stuck_watch.h"

namespace shoal::ps {

// Keeps the roster and the tables of workers in step as members come, work and go, and decides what
// each departure means for the job.
class Membership {
 public:
  // Whether a worker's end counts against its lease, towards cluster.max_lease_failures.
  enum class Blame { kNone, kLease, kLeaseSize };

  Membership(Context& context, Lifecycle& lifecycle);

  void Add(PeerId id, const Peer& peer);
  // Puts a worker to work whose offer fits the job.
  void Admit(PeerId id, Peer& worker, const Offer& offer);
  // Tells a process why it cannot take part.
  void Refuse(PeerId id, const Peer& peer, const absl::Status& reason);

  // The lease that a worker should be computing.
  std::optional<Lease> LeaseOf(PeerId worker) const;
  // Returns false, doing nothing, unless `result` is of that lease.
  bool TakeResult(PeerId id, Peer& worker, const LeaseResult& result);

  // Takes a report that a server has made in the present term.
  void TakeReport(PeerId id, Peer& server, const ShardReport& report);

  void OnGoodbye(PeerId id, const Goodbye& goodbye);
  void OnConnectionLost(PeerId id);
  void RemoveSilent();
  void RemoveStuck();
  // `what_happened` follows the member's name in the log.
  void Remove(PeerId id, const std::string& what_happened, Blame blame = Blame::kNone);

  int64_t worker_joins() const { return worker_joins_; }
  // Whether the latest worker to go did so without a Goodbye.
  bool last_worker_was_lost() const { return last_worker_was_lost_; }

 private:
  void OnOtherData(PeerId id, const absl::Status& verdict);
  double SilenceTimeout(const Peer& peer) const;
  // The lease that the worker computes, or else one with no samples for the step that is next.
  Lease WorkAtHand(PeerId id, const Peer& worker) const;
  // Counts a worker's failure in failures_across_terms_ if it belongs there. `shard_work` is set if
  // the worker held a shard, and `suspect` is what the lease table makes of the failure.
  std::optional<LeaseTable::Suspect> CountAcrossTerms(std::optional<LeaseTable::Suspect> suspect,
                                                      const std::optional<Lease>& shard_work);
  // Takes a member off all lists, and returns its lease if its failure makes that suspect.
  std::optional<LeaseTable::Suspect> Forget(PeerId id, bool failed);
  void Record();

  Context& context_;
  Lifecycle& lifecycle_;
  StuckWatch stuck_watch_;
  // A worker that dies with its shard ends the term, and the lease table's counts with it. So these
  // count the deaths on each round since such a one, by Lease::newest_version, until it is passed.
  std::map<int64_t, int> failures_across_terms_;
  int64_t worker_joins_ = 0;
  bool last_worker_was_lost_ = false;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_MEMBERSHIP_H_
