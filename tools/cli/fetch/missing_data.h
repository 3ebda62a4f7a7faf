#ifndef TOOLS_CLI_FETCH_MISSING_DATA_H_
#define TOOLS_CLI_FETCH_MISSING_DATA_H_

#include "absl/status/status.h"
#include "common/config/config.h"

namespace shoal::fetch {

// Fails, with the command that mends it, if the job would read a file that `shoal fetch` provides
// and that is not there. Any other missing file is left to its reader.
absl::Status CheckDataIsFetched(const Config& config);

}  // namespace shoal::fetch

#endif  // TOOLS_CLI_FETCH_MISSING_DATA_H_
