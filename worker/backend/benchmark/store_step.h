#ifndef WORKER_BACKEND_BENCHMARK_STORE_STEP_H_
#define WORKER_BACKEND_BENCHMARK_STORE_STEP_H_

#include <array>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/tensors/parameters.h"
#include "models/device_group.h"

namespace shoal::benchmark {

// One of the calls that a step makes to a ShardStore.
struct StorePart {
  std::string_view name;
  int bytes;  // What it reads and writes for each parameter.
};
inline constexpr std::array<StorePart, 3> kStoreParts = {
    {{"Add", 8}, {"SquaredNorms", 4}, {"Update", 28}}};

// The time of each of kStoreParts in each step.
using StoreSeconds = std::array<std::vector<double>, kStoreParts.size()>;

// Runs steps of AdamW, after one that is not timed, in a store that shares the one device of a new
// group. The store has streams of its own, so the host's clock times each call and a wait for it.
absl::StatusOr<StoreSeconds> TimeStoreSteps(DeviceGroup& group, ParameterList parameters,
                                            int steps);

}  // namespace shoal::benchmark

#endif  // WORKER_BACKEND_BENCHMARK_STORE_STEP_H_
