#ifndef PS_COORDINATOR_DATA_CHECK_H_
#define PS_COORDINATOR_DATA_CHECK_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/protocol/messages.h"
#include "common/scoring/tally.h"

namespace shoal::ps {

// Decides whether new workers have the job's data, where Shoal cannot read that. A newcomer
// computes the first micro-batch of a trusted worker's lease, and their tallies must agree twice.
// Times are Node::awake.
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
  // Gives waiting newcomers `grain` samples of `step`, and returns them. `step` is an open round
  // whose leases all read the version before it, and the first call for it comes before any of
  // their results. A newcomer gets the step's first samples, and later those from each of `begins`,
  // which rise and at which leases begin.
  std::vector<PeerId> Assign(const Lease& step, int64_t grain, absl::Duration now,
                             absl::Span<const int64_t> begins = {});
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
  struct Reference {
    int64_t begin;
    Tally tally;
  };
  struct Agreement {
    int64_t step = 0;
    double mean_loss = 0;
  };
  struct Newcomer {
    bool Idle(absl::Duration now) const { return !lease && now >= next_try; }
    bool Awaited(absl::Duration now) const { return lease && !own && now < awaited_until; }
    void OnLate(absl::Duration now);

    double tolerance = 0;
    bool pulls_rows = false;
    std::optional<Agreement> agreement;  // The first one.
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

  // Returns nothing if the step of `first` has no further check for the newcomer.
  static std::optional<Lease> NextCheck(const Newcomer& newcomer, const Lease& first,
                                        absl::Span<const int64_t> begins);
  // Returns nothing if the newcomer needs another check.
  static std::optional<absl::Status> Judge(Newcomer& newcomer);

  std::map<PeerId, Newcomer> newcomers_;
  Lease newest_check_;  // The first check of the step for which Assign was last called.
  // The first micro-batch of each lease of that step which has a result, by the lease's begin.
  std::vector<Reference> references_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_DATA_CHECK_H_
