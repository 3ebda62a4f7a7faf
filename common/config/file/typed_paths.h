#ifndef COMMON_CONFIG_FILE_TYPED_PATHS_H_
#define COMMON_CONFIG_FILE_TYPED_PATHS_H_

#include "absl/status/status.h"
#include "common/config/config.h"

namespace shoal {

// Refuses a folder that the job would create under a name that the config's author did not mean,
// such as one with a shell's variable in it. Paths that are read need no such check, since they are
// not found. A path from the command line has been through a shell, and is taken as it is.
absl::Status CheckFoldersToCreate(const Config& config);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_TYPED_PATHS_H_
