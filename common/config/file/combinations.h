// The rules that span several keys.
#ifndef COMMON_CONFIG_FILE_COMBINATIONS_H_
#define COMMON_CONFIG_FILE_COMBINATIONS_H_

#include <string_view>

#include "absl/status/status.h"
#include "common/config/config.h"

namespace shoal {

// Sets `task` to the first that takes the model's input, unless the config has that key.
void ResolveTask(Config& config);

// Sets what else follows from other keys and from the job's purpose. Doing so again changes
// nothing.
void ResolveDependentKeys(Config& config);

// Checks what no single key's kind can. `source` is the config's file.
absl::Status CheckCombination(const Config& config, std::string_view source);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_COMBINATIONS_H_
