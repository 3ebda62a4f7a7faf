#include "ps/coordinator/hosting_wait.h"

#include <algorithm>

#include "common/config/shard_policy.h"

namespace shoal::ps {
namespace {

// A worker and its server have their own connections, so the coordinator may hear of the one's end
// or return a few heartbeats before the other's.
constexpr absl::Duration kGraceUnderAuto = absl::Seconds(1);
// Within this time, the replacement of a worker that died has usually joined.
constexpr absl::Duration kGraceUnderGpu = absl::Seconds(5);
// The longest that admitted workers wait for others to read the model and the data.
constexpr absl::Duration kLongestStall = absl::Minutes(2);

}  // namespace

bool HostingWait::Lasts(const Config& config, const Roster& roster,
                        absl::Span<const Candidate> candidates, absl::Duration now) {
  if (WhyShardsStayOnHost(config)) return false;
  const ClusterConfig& cluster = config.cluster;
  const auto joined = static_cast<int64_t>(roster.workers());
  const int64_t hosted = std::ranges::count_if(candidates, [](const Candidate& candidate) {
    return candidate.hosted && candidate.may_fill_vacancy;
  });
  if (hosted >= std::clamp<int64_t>(std::max(cluster.workers, joined), 1, cluster.servers)) {
    return false;
  }
  const int64_t admitted = roster.AdmittedWorkers();
  if (admitted == 0) {
    stalled_since_.reset();
    return true;
  }
  const bool insists = cluster.shards_on == ShardsOn::kGpu;
  if (!stalled_since_) stalled_since_ = expected_at_ = now;
  if (insists && admitted < joined) expected_at_ = now;
  return now - expected_at_ < (insists ? kGraceUnderGpu : kGraceUnderAuto) &&
         now - *stalled_since_ < kLongestStall;
}

}  // namespace shoal::ps
