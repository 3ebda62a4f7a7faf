#ifndef TOOLS_CLI_LAUNCH_NODE_METRICS_H_
#define TOOLS_CLI_LAUNCH_NODE_METRICS_H_

#include <string>
#include <string_view>

namespace shoal::cli {

// The host of `shoal train --metrics` is an address of one node only. On the others, `shoal server`
// and `shoal worker` get this and that host as their first word.
inline constexpr std::string_view kMetricsToward = "--metrics-toward=";

// The --metrics flag for a free port at the address by which this machine reaches `host`, or on
// loopback if it has no route there.
std::string MetricsFlagToward(const std::string& host);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_NODE_METRICS_H_
