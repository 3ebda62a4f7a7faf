#ifndef TOOLS_CLI_SLURM_REQUEUE_H_
#define TOOLS_CLI_SLURM_REQUEUE_H_

#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal::cli {

// How often Slurm has requeued this job. It is 0 outside Slurm.
int RequeuesSoFar();

// Refuses a requeued job that has not found its run's folder, unless this may be the first time
// that it comes to this command. `requeues` is --requeue.
absl::Status CheckMayBeginWithoutFolder(const Config& config, bool requeues);

// Returns the config with which a training job under Slurm goes on, and makes its output_dir. Slurm
// runs a requeued job's command again, hours later and perhaps on another node. If the config has
// been edited so that it would train another model, other than by `allowed_changes`, the run's own
// is returned. If the run's folder is not to be seen, the job is refused. `requeues` is --requeue.
absl::StatusOr<Config> ConfigForBatchJob(Config config,
                                         const std::vector<std::string>& allowed_changes,
                                         bool requeues);

// Puts the job back into the queue, unless many starts have not got it to a checkpoint.
absl::Status Requeue(const std::string& run_dir);

// For as long as the returned thread exists, a stop signal ends the process at once, and SIGUSR1
// requeues the job first. That suits the time before anything has been started that a checkpoint
// would save, such as a download.
std::jthread RequeueOnEarlySignal(const std::string& run_dir);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SLURM_REQUEUE_H_
