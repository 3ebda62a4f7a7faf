#ifndef WORKER_SCRIPT_LAUNCHER_H_
#define WORKER_SCRIPT_LAUNCHER_H_

#include "absl/status/status.h"
#include "common/base/process/arguments.h"
#include "common/protocol/transport/exit_policy.h"
#include "common/protocol/transport/join_target.h"
#include "worker/backend/device_choice.h"

namespace shoal {

// `shoal-worker FLAGS -- COMMAND`: turns the flags into the environment that shoal.join reads, and
// becomes the command. To follow a job across its stops, or to answer probes on a fixed --metrics
// port while the command does not, it stays as the command's parent instead.
absl::Status RunScriptAsWorker(const Arguments& arguments, const JoinTarget& target,
                               const ExitPolicy& exit_policy, const DeviceRequest& request);

}  // namespace shoal

#endif  // WORKER_SCRIPT_LAUNCHER_H_
