#ifndef TOOLS_CLI_LAUNCH_LAUNCH_H_
#define TOOLS_CLI_LAUNCH_LAUNCH_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/base/command/command.h"
#include "common/config/config.h"
#include "tools/cli/launch/job_owner.h"

namespace shoal::cli {

inline constexpr FlagSpec kRequeueFlag = {
    "requeue", "", "in a Slurm batch job: on SIGUSR1, checkpoint and go back into the queue"};
inline constexpr std::string_view kTrainingExitStatuses =
    "Exit status: 0 done; 2 bad config or input; 1 failure at run time;\n"
    "3 stopped by `shoal stop`; 128 + N stopped by signal N.";

// Reads the CONFIG and KEY=VALUE of a command line. `words` is not empty.
absl::StatusOr<Config> ConfigOf(const std::vector<std::string>& words,
                                Purpose purpose = Purpose::kTrain);

// Downloads and tokenises what the job needs, and returns the model's revision. A resume stays with
// the revision that it began with, even if the hub has moved on.
absl::StatusOr<std::string> FetchForJob(Config& config);

// Returns `own` and the flags that Launch takes from every command.
std::vector<FlagSpec> WithLaunchFlags(std::vector<FlagSpec> own);

// Runs a job on this machine, or on the nodes that Slurm has given us. The flags of `for_server`
// are the first server's, or --requeue. No file is read for `config` again. If the job fails, this
// ends the process with its exit status. `script` is the command of an external model's workers.
// A job with an `owner` stays on this machine, and has the owner as its first worker.
absl::Status Launch(Config config, Arguments for_server,
                    const std::vector<std::string>& script = {}, JobOwner* owner = nullptr);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_LAUNCH_H_
