// The folder of a script's job that names no output_dir.
#ifndef TOOLS_CLI_LAUNCH_DEFAULT_FOLDER_H_
#define TOOLS_CLI_LAUNCH_DEFAULT_FOLDER_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal::cli {

// Makes and returns a new folder: config.output_dir, or else the first free one of that name with
// -2, -3 and so on. A script's result may follow from any file or variable, so runs of one name
// need not be the same job. Hence no earlier run is taken, but an unfinished one whose very job
// Slurm has requeued. If another could be resumed, this fails and asks the user to choose.
// `requeues` says whether --requeue was given.
absl::StatusOr<std::string> TakeDefaultFolder(const Config& config, bool requeues);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_DEFAULT_FOLDER_H_
