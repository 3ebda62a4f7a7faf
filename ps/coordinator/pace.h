// How fast workers are, and how work is shared out by that.
#ifndef PS_COORDINATOR_PACE_H_
#define PS_COORDINATOR_PACE_H_

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

// One worker's speed. A worker that gets no share of a step is measured by *probes*: copies of
// other workers' leases, for which nobody waits.
class Pace {
 public:
  Pace() = default;
  explicit Pace(bool warm) : warm_(warm) {}

  // Training samples a second; 0 until measured.
  double speed() const { return speed_; }
  // A worker's first lease is slow, since it connects and warms up.
  bool warm() const { return warm_; }

  // `work` is the lease's size in average samples.
  // `turnaround` is from the giving of the lease to its result. `usual_overhead` is how much longer
  // than their computing that takes for workers in general; much more counts as slowness too.
  void Measure(const LeaseResult& result, double work, absl::Duration turnaround,
               absl::Duration usual_overhead);

  // Probes come less and less often, until the worker gets a share again.
  bool TakeProbe(absl::Duration now);
  void GotShare() { probe_interval_ = absl::ZeroDuration(); }

 private:
  double speed_ = 0;
  int64_t measurements_ = 0;
  bool warm_ = false;
  absl::Duration next_probe_;
  absl::Duration probe_interval_;
};

// The speed below which a worker gets no share. The very slow add little, and every step would risk
// waiting for them. `speeds` is not empty.
double SlowestUsefulSpeed(std::vector<double> speeds);

// Divides `units` in proportion to `speeds`, which rise.
std::vector<int64_t> Shares(int64_t units, absl::Span<const double> speeds);

// Moves the cuts between `shares` of consecutive units so that their costs, not their counts,
// follow `speeds`. `costs` has each unit's. A share that is empty stays so, and no other gets so.
void BalanceShares(absl::Span<const double> costs, absl::Span<const double> speeds,
                   std::vector<int64_t>& shares);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_PACE_H_
