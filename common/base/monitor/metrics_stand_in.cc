#include "common/base/monitor/metrics_stand_in.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"

namespace shoal {

absl::StatusOr<MetricsStandIn> MetricsStandIn::Start(const Arguments& arguments) {
  MetricsStandIn stand_in;
  const std::optional<std::string> flag = arguments.Flag("metrics");
  if (!flag || !EnvironmentVariable(kMetricsClaimVariable).empty()) return stand_in;
  ASSIGN_OR_RETURN(const Address address, ParseMetricsAddress(*flag));
  if (address.port == 0) return stand_in;
  ASSIGN_OR_RETURN(stand_in.address_, Resolve(address));
  ASSIGN_OR_RETURN(stand_in.server_, MetricsServer::Start(*stand_in.address_));
  return stand_in;
}

absl::Status MetricsStandIn::OfferPort() {
  if (!is_needed()) return absl::OkStatus();
  const std::string folder = EnvironmentVariable("TMPDIR");
  std::error_code ignored;
  claim_path_ =
      std::filesystem::absolute(folder.empty() ? "/tmp" : folder, ignored) / "shoal-port-XXXXXX";
  const int file = mkstemp(claim_path_.data());
  if (file < 0) {
    return absl::UnavailableError(
        absl::StrCat(claim_path_, ": cannot write: ", std::generic_category().message(errno),
                     "; set TMPDIR to a folder that can be written"));
  }
  close(file);
  setenv(kMetricsClaimVariable, claim_path_.c_str(), /*replace=*/1);
  return absl::OkStatus();
}

void MetricsStandIn::YieldIfClaimed() {
  if (server_ && !PathExists(claim_path_)) server_.reset();
}

void MetricsStandIn::TakePortBack() {
  if (!is_needed()) return;
  unlink(claim_path_.c_str());
  unsetenv(kMetricsClaimVariable);
  if (server_) return;
  absl::StatusOr<std::unique_ptr<MetricsServer>> server = MetricsServer::Start(*address_);
  if (!server.ok()) return Log(server.status().message());
  server_ = *std::move(server);
}

}  // namespace shoal
