// Decides whether a worker keeps a shard on its GPUs, and says why.
#ifndef WORKER_HOSTING_SHARD_CHOICE_H_
#define WORKER_HOSTING_SHARD_CHOICE_H_

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal::worker {

// Bytes on the GPU that has the least room.
struct GpuRoom {
  size_t free = 0;       // What is left beside the worker's own weights and gradient.
  size_t stores = 0;     // The most that the shard's copies take.
  size_t workspace = 0;  // The most that a micro-batch needs, if it cannot be made smaller.
};

// What the choice needs to know of a worker. Its functions are called in this order, each only if
// nothing has ruled a shard out yet.
struct ShardCandidate {
  std::string why_no_gpu;  // Empty if the worker has GPUs.
  Precision precision = Precision::kFp32;
  bool on_coordinators_machine = false;
  bool supervised = false;  // See Hello.
  std::function<absl::StatusOr<GpuRoom>()> measure_room;
  std::function<absl::Status()> compare_stores;
  std::function<absl::Status()> join;  // Starts the shard.
};

struct ShardChoice {
  bool on_gpu = false;
  std::string reason;
  size_t store_bytes = 0;  // What to set aside on each GPU.

  // The line for start-up.
  std::string Note() const;
};

// `config` is the one that the coordinator sent. Fails with InvalidArgument if it demands a shard
// on the GPU, and a worker that cannot hold one may be the job's first.
absl::StatusOr<ShardChoice> ChooseShards(const Config& config, const ShardCandidate& worker);

}  // namespace shoal::worker

#endif  // WORKER_HOSTING_SHARD_CHOICE_H_
