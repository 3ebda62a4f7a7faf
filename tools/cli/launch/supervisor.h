#ifndef TOOLS_CLI_LAUNCH_SUPERVISOR_H_
#define TOOLS_CLI_LAUNCH_SUPERVISOR_H_

#include "absl/status/statusor.h"
#include "tools/cli/launch/job_commands.h"

namespace shoal::cli {

// Starts a job's servers and workers and keeps them going until it ends; none is left then. The
// first server runs on this machine and prints the job's progress and its outcome, and its exit
// status is returned. What a script prints is shown, and once the job is done it is waited for.
absl::StatusOr<int> SuperviseJob(const JobCommands& commands);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_SUPERVISOR_H_
