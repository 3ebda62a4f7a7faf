// Whether a job's shards may lie on its workers' GPUs, as far as the config decides that.
#ifndef COMMON_CONFIG_SHARD_POLICY_H_
#define COMMON_CONFIG_SHARD_POLICY_H_

#include <optional>
#include <string_view>

#include "common/config/config.h"
#include "common/config/policy.h"

namespace shoal {

// Returns the reason, for people, why no worker hosts a shard. If there is none, a worker with GPUs
// does so, provided under `auto` that `shoal train` has started it on the coordinator's machine and
// that the state fits.
//
// A worker that dies takes its shard along, and the job replays from the checkpoint. So `auto`
// allows that only for the job that would be one process in PyTorch too.
//
// A narrow wire's rounding is part of the job's result, so every lease of such a job goes through
// the host, and `auto` leaves the shard there. The wire may follow from train.precision, so a
// worker that has chosen the precision sets it in `config`.
inline std::optional<std::string_view> WhyShardsStayOnHost(const Config& config) {
  const ClusterConfig& cluster = config.cluster;
  if (cluster.shards_on == ShardsOn::kCpu) return "cluster.shards_on is cpu";
  if (cluster.device == DeviceKind::kCpu) return "the workers use no GPU";
  if (config.model.is_external()) return "a script's process cannot hold a shard";
  if (config.purpose != Purpose::kTrain) return "the job updates no weights";
  if (cluster.shards_on == ShardsOn::kGpu) return std::nullopt;
  if (cluster.mode != Mode::kSync) return "the job is async";
  if (cluster.workers != 1) return "cluster.workers is not 1";
  if (cluster.servers != 1) return "the job has several servers";
  const WireFormat wire = WireFor(config, config.train.precision.value_or(Precision::kFp32));
  if (wire == WireFormat::kBf16) return "cluster.wire is bf16";
  if (wire == WireFormat::kInt8) return "cluster.wire is int8";
  return std::nullopt;
}

}  // namespace shoal

#endif  // COMMON_CONFIG_SHARD_POLICY_H_
