#ifndef PS_COORDINATOR_DECISION_H_
#define PS_COORDINATOR_DECISION_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "common/scoring/tally.h"
#include "ps/coordinator/recorder.h"

namespace shoal::ps {

// A gradient that is not finite even at this scale has another cause.
inline constexpr double kMinLossScale = 0x1p-4;
// Losses are summed, so a logit's gradient can be 1, and fp16 ends below twice this.
inline constexpr double kMaxGrownLossScale = 0x1p15;

// The loss scale of the steps that are opened at `position`, which is 1 unless the job computes in
// fp16. Workers multiply the loss's gradient by it and divide it out again before they push, so an
// overflow anywhere reaches the commit as a gradient that is not finite. Scales are powers of two,
// which round nothing.
double LossScaleAt(const Config& config, const Position& position);

// Decides the step after `position`, which has `samples` samples, from the tally of its leases and
// the sums of all shards in their order: clips by the global norm, or skips the step if its loss or
// gradient is not finite, or if it has counted nothing. `loss_scale` is that of its leases. Leaves
// out what the arithmetic does not give: workers and seconds.
StepRecord Decide(const Config& config, int64_t total_steps, const Position& position,
                  int64_t samples, const Tally& tally, absl::Span<const ShardSum> sums,
                  double loss_scale = 1);

// Commit::idle for the commit after `before`. `unused` are the tensors and tables that its update
// leaves out, rising.
std::vector<Idleness> CountIdleness(const Commit& before, absl::Span<const int> unused);

// Completes a commit that Decide gave, if it applies LAMB. False, changing nothing, until every
// shard has measured what it would do.
bool AddTrustRatios(const Config& config, const ParameterList& parameters,
                    absl::Span<const ShardSum> sums, Commit& commit);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_DECISION_H_
