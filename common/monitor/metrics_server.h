#ifndef COMMON_MONITOR_METRICS_SERVER_H_
#define COMMON_MONITOR_METRICS_SERVER_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/process/arguments.h"
#include "common/transport/address.h"

namespace shoal {

// Reads the value of --metrics: PORT, on loopback, or HOST:PORT.
absl::StatusOr<Address> ParseMetricsAddress(const std::string& text);

// If --metrics is given, serves /metrics and /healthz over HTTP until the process ends, and returns
// the address that it took. Else returns an empty string.
absl::StatusOr<std::string> ServeMetricsIfAsked(const Arguments& arguments);

}  // namespace shoal

#endif  // COMMON_MONITOR_METRICS_SERVER_H_
