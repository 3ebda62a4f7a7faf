#ifndef TOOLS_CLI_LAUNCH_RUN_JOB_H_
#define TOOLS_CLI_LAUNCH_RUN_JOB_H_

#include "absl/status/statusor.h"
#include "tools/cli/launch/job_commands.h"

namespace shoal::cli {

// Runs a job's processes as a Supervisor decides, and returns its outcome; no process is left then.
// The first server runs on this machine and prints the job's progress. What scripts print is shown.
absl::StatusOr<int> RunJob(const JobCommands& commands);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_RUN_JOB_H_
