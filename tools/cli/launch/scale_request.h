// How `shoal scale` reaches `shoal train`: a file in the run's folder, which `train` removes.
#ifndef TOOLS_CLI_LAUNCH_SCALE_REQUEST_H_
#define TOOLS_CLI_LAUNCH_SCALE_REQUEST_H_

#include <optional>
#include <string>

#include "absl/status/status.h"

namespace shoal::cli {

inline constexpr int kMaxLocalWorkers = 1024;

// Waits a few seconds for the request to be taken, and withdraws it if it is not.
absl::Status RequestScale(const std::string& run_dir, int workers);

std::optional<int> TakeScaleRequest(const std::string& run_dir);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_SCALE_REQUEST_H_
