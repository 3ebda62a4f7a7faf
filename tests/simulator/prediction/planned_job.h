#ifndef TESTS_SIMULATOR_PREDICTION_PLANNED_JOB_H_
#define TESTS_SIMULATOR_PREDICTION_PLANNED_JOB_H_

#include <cstdint>
#include <limits>

#include "common/config/cluster_config.h"

namespace shoal::simulator {

// All that a job's rate is predicted from. A cost that is not given is none.
// tests/simulator/README.md says how to measure each.
struct PlannedJob {
  static constexpr double kUnlimited = std::numeric_limits<double>::infinity();

  // Each worker has a machine. The servers are dealt out over those machines, or with
  // `separate_servers` have one each. The coordinator is beside the first server.
  int64_t workers = 1;
  int64_t servers = 1;
  bool separate_servers = false;
  double link_mbit = 1000;  // What a machine's link carries each way at once, without headers.
  double latency_seconds = 0;

  // The embeddings come first among the parameters, and the rest are layers of equal size and cost.
  int64_t parameters = 0;
  int64_t embedding_parameters = 0;
  double embedding_share = 1;  // The part of the embeddings that a lease pulls and pushes.
  int64_t layers = 1;

  int64_t batch = 1;
  int64_t micro_batch = INT32_MAX;  // The most samples in one pass of all of a worker's devices.
  int64_t max_staleness = 0;
  WireFormat wire = WireFormat::kFp32;

  // These two are what a sample takes a whole worker.
  double forward_seconds = 0;
  double backward_seconds = 0;
  double lease_seconds = 0;  // What a lease takes beyond its samples, and no transfer overlaps.
  double jitter = 0;         // Each lease takes up to this share longer, at random.
  int64_t shared_cores = 0;  // If not 0, all workers compute on this many cores, one each at most.

  // The rates are in parameters a second.
  double copy_rate = kUnlimited;    // A worker stores pulled weights, or packs a push.
  double sum_rate = kUnlimited;     // A server adds a push.
  double update_rate = kUnlimited;  // A server updates its shard.
  double message_seconds = 0;       // What any message takes its receiver beyond these.

  int64_t steps = 8;  // The number of steps that are timed, after a few that are not.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_PREDICTION_PLANNED_JOB_H_
