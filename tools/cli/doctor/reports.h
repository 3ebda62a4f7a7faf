// Prints the results of `shoal doctor` as they come, or collects them for --json.
#ifndef TOOLS_CLI_DOCTOR_REPORTS_H_
#define TOOLS_CLI_DOCTOR_REPORTS_H_

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "worker/backend/benchmark/kernel_benchmark.h"
#include "worker/backend/diagnostics.h"

namespace shoal::cli {

// Each of these adds to `json` and, if `prints`, writes text. It fails if anything that it ran did.

// `command` and `timeout` are as in RunInChildren.
absl::Status ReportChecks(const std::vector<DoctorCase>& cases,
                          const std::vector<std::string>& command, absl::Duration timeout,
                          bool prints, nlohmann::ordered_json& json);

absl::Status ReportTimings(const benchmark::Settings& settings, bool prints,
                           nlohmann::ordered_json& json);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_DOCTOR_REPORTS_H_
