// A script serves /metrics and /healthz only from its call of shoal.join on, and a probe must be
// answered at all times. So the script's parent serves them on the same port until the script
// claims it, which the script does by removing a file that its environment names.
#ifndef COMMON_BASE_MONITOR_METRICS_STAND_IN_H_
#define COMMON_BASE_MONITOR_METRICS_STAND_IN_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/monitor/metrics_server.h"
#include "common/base/process/address.h"
#include "common/base/process/arguments.h"

namespace shoal {

// Serves for a script in its parent. The methods do nothing unless is_needed().
class MetricsStandIn {
 public:
  // Starts to serve if --metrics names a fixed port, and this process's parent does not hold it.
  static absl::StatusOr<MetricsStandIn> Start(const Arguments& arguments);

  bool is_needed() const { return address_.has_value(); }

  // Lets the next child that is started claim the port.
  absl::Status OfferPort();
  // Stops serving if the child has claimed the port. Call it often while the child runs.
  void YieldIfClaimed();
  // Ends the offer, and serves again. Call it once the child has ended.
  void TakePortBack();

 private:
  std::optional<Address> address_;
  std::unique_ptr<MetricsServer> server_;
  std::string claim_path_;
};

}  // namespace shoal

#endif  // COMMON_BASE_MONITOR_METRICS_STAND_IN_H_
