#ifndef WORKER_TASKS_BASE_INITIAL_WEIGHTS_H_
#define WORKER_TASKS_BASE_INITIAL_WEIGHTS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "worker/io/files/model_folder.h"
#include "worker/tasks/base/pretrained_weights.h"
#include "worker/tasks/base/task.h"

namespace shoal {

struct WeightsOrigin {
  uint64_t seed = 0;
  ModelFolder* folder = nullptr;  // Null for random weights alone.
  LoadingRules rules;
  bool needs_head = false;  // The job does not train, so a random tensor is an error.
};

// Sets `task.load_initial_weights`, which needs `task.model` to stay alive, and `task.revision`,
// and adds notes.
absl::Status SetInitialWeights(const WeightsOrigin& origin, Task& task);

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_INITIAL_WEIGHTS_H_
