#ifndef COMMON_BASE_MONITOR_METRICS_SERVER_H_
#define COMMON_BASE_MONITOR_METRICS_SERVER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "common/base/process/address.h"
#include "common/base/process/arguments.h"

namespace shoal {

// The environment variable that names the file by whose removal a script claims its port. See
// MetricsStandIn.
inline constexpr char kMetricsClaimVariable[] = "SHOAL_METRICS_CLAIM";

// Serves this process's /metrics and /healthz over HTTP until it is destroyed, which may take two
// seconds.
class MetricsServer {
 public:
  // `address` has a number for its host.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const Address& address);

  virtual ~MetricsServer() = default;

  virtual int port() const = 0;
};

// Reads the value of --metrics: PORT, on loopback, or HOST:PORT.
absl::StatusOr<Address> ParseMetricsAddress(const std::string& text);

// If --metrics is given, serves /metrics and /healthz over HTTP until the process ends, and returns
// the address that it took. Otherwise returns an empty string.
absl::StatusOr<std::string> ServeMetricsIfAsked(const Arguments& arguments);

}  // namespace shoal

#endif  // COMMON_BASE_MONITOR_METRICS_SERVER_H_
