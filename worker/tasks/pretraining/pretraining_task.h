// task: pretraining. See task.h for the contracts.
#ifndef WORKER_TASKS_PRETRAINING_PRETRAINING_TASK_H_
#define WORKER_TASKS_PRETRAINING_PRETRAINING_TASK_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal {

// Tokenises what the cache lacks.
absl::Status PrepareCorpora(const Config& config);

absl::StatusOr<Task> LoadPretrainingTask(const Config& config);

}  // namespace shoal

#endif  // WORKER_TASKS_PRETRAINING_PRETRAINING_TASK_H_
