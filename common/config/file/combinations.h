// The rules that span several keys.
#ifndef COMMON_CONFIG_FILE_COMBINATIONS_H_
#define COMMON_CONFIG_FILE_COMBINATIONS_H_

#include <optional>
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

// Which values of `metric` are better. That is known only for a name that ends in `loss`, and for
// the metrics of Shoal's own tasks.
std::optional<Direction> KnownDirection(std::string_view metric);

// Checks train.best_metric, train.best_is and train.patience, after ResolveDependentKeys.
absl::Status CheckBestMetric(const Config& config);

// Whether `key`, which otherwise only sets what is reported, decides in this job which model is
// exported or when the job ends.
bool DecidesBestModel(const Config& config, std::string_view key);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_COMBINATIONS_H_
