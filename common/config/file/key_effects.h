// Which keys have an effect only with certain values of other keys. A key is idle where it has
// none.
#ifndef COMMON_CONFIG_FILE_KEY_EFFECTS_H_
#define COMMON_CONFIG_FILE_KEY_EFFECTS_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "common/config/config.h"

namespace shoal {

// Whether no value of `key` could make a difference to the job. Keys that change only the speed
// are never idle.
bool IsIdle(const Config& config, std::string_view key);

// Gives its default to each idle key that `chosen` returns true for.
void ResetIdleKeys(Config& config, absl::FunctionRef<bool(std::string_view key)> chosen);

// `config` with every idle key at its default.
Config WithoutIdleKeys(Config config);

// Refuses an idle key whose value promises something that will not happen. The check goes by
// value, because a run's config.yaml lists every key.
absl::Status CheckIdleKeys(const Config& config);

// The key that CheckIdleKeys refused with `status`; empty for any other status.
std::string_view RefusedIdleKey(const absl::Status& status);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_KEY_EFFECTS_H_
