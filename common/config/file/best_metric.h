// The rules of train.best_metric and of the keys that go with it.
#ifndef COMMON_CONFIG_FILE_BEST_METRIC_H_
#define COMMON_CONFIG_FILE_BEST_METRIC_H_

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "common/config/config.h"

namespace shoal {

// Which values of `metric` are better. That is known only for a name that ends in `loss`, and for
// the metrics of Shoal's own tasks.
std::optional<Direction> KnownDirection(std::string_view metric);

// Checks train.best_metric, train.best_is and train.patience, after ResolveDependentKeys.
absl::Status CheckBestMetric(const Config& config);

// Whether `key`, which otherwise only sets what is reported, decides in this job which model is
// exported or when the job ends.
bool DecidesBestModel(const Config& config, std::string_view key);

}  // namespace shoal

#endif  // COMMON_CONFIG_FILE_BEST_METRIC_H_
