// Chooses the model that `shoal eval` and `shoal predict` take from a run's folder.
#ifndef TOOLS_CLI_RUN_MODEL_H_
#define TOOLS_CLI_RUN_MODEL_H_

#include <string>

#include "absl/status/statusor.h"

namespace shoal::cli {

// Whether a training job has been started in `run_dir`, or has left a model there.
bool HoldsRun(const std::string& run_dir);

// Returns the folder of the run's model, and logs which that is: its export if it is done, else its
// best model so far, else its newest checkpoint. The job may be running. The last two are copied
// into `scoring_dir`, where they stay until this process exits. Call it once in a process.
absl::StatusOr<std::string> ModelOfRun(const std::string& run_dir, const std::string& scoring_dir);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_RUN_MODEL_H_
