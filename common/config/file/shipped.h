#ifndef COMMON_CONFIG_FILE_SHIPPED_H_
#define COMMON_CONFIG_FILE_SHIPPED_H_

#include <string>

#include "absl/status/statusor.h"

namespace shoal {

// The path of the config that a user calls `name`: that file if there is one, else a config that
// came with the programs, such as "quickstart" or "study/convnet".
absl::StatusOr<std::string> FindConfig(const std::string& name);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_SHIPPED_H_
