#ifndef TOOLS_CLI_LAUNCH_SCRIPT_INQUIRY_H_
#define TOOLS_CLI_LAUNCH_SCRIPT_INQUIRY_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "tools/cli/launch/script_job.h"

namespace shoal::cli {

// Runs `script` as far as its shoal.join, which tells of its job and ends the script. The script's
// output goes where ours does. `given` has the keys of the command line alone. If the script fails
// before it joins, this says so and ends the process with the script's exit status.
absl::StatusOr<ScriptJob> AskScriptForJob(const std::vector<std::string>& script,
                                          const Config& given);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_SCRIPT_INQUIRY_H_
