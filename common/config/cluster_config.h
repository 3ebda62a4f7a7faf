#ifndef COMMON_CONFIG_CLUSTER_CONFIG_H_
#define COMMON_CONFIG_CLUSTER_CONFIG_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shoal {

enum class Mode { kSync, kAsync };
enum class DeviceKind { kAuto, kCpu, kCuda };
enum class ShardsOn { kAuto, kCpu, kGpu };
enum class WireFormat { kFp32, kBf16, kInt8 };
enum class Transport { kAuto, kTcp };
enum class Security { kNone, kToken, kEncrypted };

// The formats as cluster.wire spells them.
inline constexpr std::array<std::string_view, 3> kWireFormatNames = {"fp32", "bf16", "int8"};

constexpr std::string_view NameOf(WireFormat format) {
  return kWireFormatNames[static_cast<int>(format)];
}

struct ClusterConfig {
  Mode mode = Mode::kSync;
  int64_t max_staleness = 4;
  bool scale_lr_by_staleness = false;
  int64_t servers = 1;
  int64_t workers = 1;
  std::optional<int64_t> gpus_per_worker;
  int64_t replicas = 1;
  DeviceKind device = DeviceKind::kAuto;
  ShardsOn shards_on = ShardsOn::kAuto;  // See WhyShardsStayOnHost in shard_policy.h.
  std::optional<WireFormat> wire;        // See WireFor in policy.h.
  Transport transport = Transport::kAuto;
  std::optional<int64_t> connections;  // From a worker to each server.
  std::string interface;
  std::optional<Security> security;
  int64_t max_lease_failures = 4;
  bool check_data = true;  // Whether a script's new worker must reproduce another worker's loss.
  // A worker that computes one lease for longer is ended. Unset: by the time of earlier leases.
  std::optional<double> stuck_timeout_s;
  double worker_timeout_s = 10;
  double server_timeout_s = 30;
  double reconnect_timeout_s = 300;
  double wait_timeout_s = 86400;

  // The bound that holds in either mode.
  int64_t staleness_bound() const { return mode == Mode::kAsync ? max_staleness : 0; }
};

}  // namespace shoal

#endif  // COMMON_CONFIG_CLUSTER_CONFIG_H_
