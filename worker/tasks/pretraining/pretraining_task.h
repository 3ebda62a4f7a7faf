// task: pretraining. See task.h for the contracts.
#ifndef WORKER_TASKS_PRETRAINING_PRETRAINING_TASK_H_
#define WORKER_TASKS_PRETRAINING_PRETRAINING_TASK_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal::pretraining {

// Fetches the model, and tokenises what the cache lacks.
absl::StatusOr<std::string> FetchPretrainingInputs(const Config& config);

absl::StatusOr<Task> LoadPretrainingTask(const Config& config);

}  // namespace shoal::pretraining

#endif  // WORKER_TASKS_PRETRAINING_PRETRAINING_TASK_H_
