#include "tools/cli/launch/node_metrics.h"

#include "absl/strings/str_cat.h"
#include "common/base/process/address.h"
#include "common/base/process/process.h"

namespace shoal::cli {

std::string MetricsFlagToward(const std::string& host) {
  constexpr int kAnyPort = 9;  // Only the route is looked up.
  const absl::StatusOr<std::string> own = LocalHostToward({host, kAnyPort});
  if (!own.ok()) Log(absl::StrCat("--metrics: ", own.status().message(), "; serving on loopback"));
  return "--metrics=" + Address{own.value_or("127.0.0.1")}.ToString();
}

}  // namespace shoal::cli
