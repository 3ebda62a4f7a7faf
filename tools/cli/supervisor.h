#ifndef TOOLS_CLI_SUPERVISOR_H_
#define TOOLS_CLI_SUPERVISOR_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config.h"
#include "tools/cli/resources.h"

namespace shoal {

// Starts a job's servers and workers and keeps them going until it ends; none is left then.
// `server_arguments` make the first server read `config`, and all others get `member_flags`. The
// first server runs on this machine and prints the job's progress and its outcome, and its exit
// status is returned. Workers run `script`, unless that is empty; what it prints is shown, and once
// the job is done it is waited for.
absl::StatusOr<int> SuperviseJob(const Config& config,
                                 const std::vector<std::string>& server_arguments,
                                 const std::vector<std::string>& member_flags,
                                 const std::vector<std::string>& script,
                                 const Resources& resources);

}  // namespace shoal

#endif  // TOOLS_CLI_SUPERVISOR_H_
