#ifndef PS_SHARD_COPY_PLAN_H_
#define PS_SHARD_COPY_PLAN_H_

#include <utility>

#include "common/config/config.h"
#include "ps/shard/shard_store.h"

namespace shoal::ps {

// What one copy of a shard holds in a job.
struct CopyPlan {
  StoreSpec spec;
  int open_steps = 1;  // See ShardLedger::Options.
};

inline CopyPlan PlanCopy(const Config& job, ChunkLayout layout, int shard, int shards,
                         bool backup) {
  return {.spec = {.layout = std::move(layout),
                   .shard = shard,
                   .shards = shards,
                   .backup = backup,
                   .fixed_point = job.train.deterministic && !backup,
                   .shares_memory = job.cluster.transport == Transport::kAuto},
          // A backup gets only the next step's sum, but may be a commit behind its primary.
          .open_steps = backup ? 2 : static_cast<int>(job.cluster.staleness_bound()) + 1};
}

}  // namespace shoal::ps

#endif  // PS_SHARD_COPY_PLAN_H_
