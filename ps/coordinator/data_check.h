#ifndef PS_COORDINATOR_DATA_CHECK_H_
#define PS_COORDINATOR_DATA_CHECK_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "common/scoring/tally.h"

namespace shoal::ps {

// Decides whether new workers have the job's data, where Shoal cannot read that. A newcomer
// computes the first micro-batch of a step, as a trusted worker does anyway, and their tallies must
// agree. Times are Node::awake.
//
// A check must read the very version that its step reads. Weights are pulled at once, so no step
// waits for that. But rows are pulled in the middle of the forward pass, which a slow newcomer
// would never reach in time. So once such a one has been late, the steps of its checks wait for it.
class DataCheck {
 public:
  // `tolerance` is relative, for rounding between this worker's losses and the others'.
  void Add(PeerId worker, double tolerance, bool pulls_rows = false) {
    newcomers_[worker] = {.tolerance = tolerance, .pulls_rows = pulls_rows};
  }
  void Remove(PeerId worker) { newcomers_.erase(worker); }
  bool Has(PeerId worker) const { return newcomers_.contains(worker); }
  int size() const { return static_cast<int>(newcomers_.size()); }
  // Returns any newcomer, of which there must be one.
  PeerId first() const { return newcomers_.begin()->first; }

  // Whether a newcomer is waiting for a step to check.
  bool WantsStep(absl::Duration now) const;
  // Gives waiting newcomers the first `grain` samples of `step`, and returns them. `step` is an
  // open round whose leases all read the version before it.
  std::vector<PeerId> Assign(const Lease& step, int64_t grain, absl::Duration now);
  std::optional<Lease> LeaseOf(PeerId worker) const;
  // Whether `round`, all of whose leases have results, is to wait for a check. The wait has a
  // limit, which counts from the first call, and only a newcomer's answer can earn it another.
  bool HoldsUp(const Lease& round, absl::Duration now);
  // Whether a step is waiting for this worker's check.
  bool Awaits(PeerId worker, absl::Duration now) const;
  // Forgets every lease, when their steps will never be computed.
  void Clear();

  // Takes the result of a newcomer's check, or of a trusted worker's training lease.
  void OnResult(PeerId worker, const LeaseResult& result, absl::Duration now);
  // The newcomers that have passed or failed since the last call. They are newcomers no more.
  std::vector<std::pair<PeerId, absl::Status>> TakeVerdicts();

 private:
  struct Newcomer {
    bool Idle(absl::Duration now) const { return !lease && now >= next_try; }
    bool Awaited(absl::Duration now) const { return lease && !own && now < awaited_until; }
    void OnLate(absl::Duration now);

    double tolerance = 0;
    bool pulls_rows = false;
    int agreements = 0;
    std::optional<Lease> lease;
    std::optional<Lease> last_lease;  // A worker does not run one lease twice in a row.
    std::optional<Tally> own;
    std::optional<Tally> reference;
    absl::Duration next_try;
    absl::Duration pause;
    absl::Duration given_at;
    absl::Duration patience;       // How long a step may wait for a check. Zero until one was late.
    bool responsive = false;       // The newcomer has answered its last check.
    bool holds_step = false;       // The step of `lease` is to wait, and has not begun to.
    absl::Duration awaited_until;  // Zero unless the step of `lease` has begun to wait.
  };

  // Returns nothing if the newcomer needs another check.
  static std::optional<absl::Status> Judge(Newcomer& newcomer);

  std::map<PeerId, Newcomer> newcomers_;
  Lease newest_check_;  // What the last call of Assign had to give.
  // The newest step, as its check's lease would name it, whose first micro-batch has a result.
  std::pair<uint64_t, int64_t> reference_term_and_version_ = {0, -1};
  Tally reference_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_DATA_CHECK_H_
