// What follows from the keys of several sections together.
#ifndef COMMON_CONFIG_POLICY_H_
#define COMMON_CONFIG_POLICY_H_

#include <cstdint>

#include "common/config/config.h"

namespace shoal {

// Whether the result depends on how a step is cut into micro-batches, so that the job fixes the
// cut.
inline bool FixesMicroBatches(const Config& config) {
  return config.train.deterministic || config.model.family().has_batch_norm ||
         config.model.is_external();
}

// Leases begin at multiples of this many samples.
inline int64_t LeaseGrain(const Config& config) {
  return FixesMicroBatches(config) ? *config.train.micro_batch_size : 1;
}

// Whether the processes with which a job begins are known to reach each other by shared memory. A
// job that listens on the network may be meant for several machines, unless `shoal train` has
// started it with one server and one worker.
inline bool BeginsInSharedMemory(const ClusterConfig& cluster, bool on_loopback, bool supervised) {
  return cluster.transport == Transport::kAuto &&
         (on_loopback || (supervised && cluster.servers == 1 && cluster.workers == 1));
}

// cluster.wire in a job of that precision. The default is bf16 only where the arithmetic rounds all
// weights that far anyway; a script's autocast reads some in fp32. The first server has replaced
// `auto` by fp32 already if BeginsInSharedMemory.
inline WireFormat WireFor(const Config& config, Precision precision) {
  const bool narrow =
      precision == Precision::kBf16 && !config.train.deterministic && !config.model.is_external();
  return config.cluster.wire.value_or(narrow ? WireFormat::kBf16 : WireFormat::kFp32);
}

// Whether a tensor that a checkpoint calls a `statistic` is a moving average, rather than a sum of
// changes. Format 1 leaves that to the config beside it.
inline bool AveragesStatistics(const Config& config) { return !config.model.is_external(); }

// Whether the workers that `shoal train` starts may take minutes to join, as a script does that
// first imports PyTorch and makes its model.
inline bool WorkersJoinSlowly(const Config& config) {
  return config.model.is_external() && config.cluster.workers > 0;
}

}  // namespace shoal

#endif  // COMMON_CONFIG_POLICY_H_
