#ifndef PS_COORDINATOR_MEMBERSHIP_H_
#define PS_COORDINATOR_MEMBERSHIP_H_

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
  // Takes a member off all lists, and returns its lease if its failure makes that suspect.
  std::optional<LeaseTable::Suspect> Forget(PeerId id, bool failed);
  void Record();

  Context& context_;
  Lifecycle& lifecycle_;
  StuckWatch stuck_watch_;
  int64_t worker_joins_ = 0;
  bool last_worker_was_lost_ = false;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_MEMBERSHIP_H_
