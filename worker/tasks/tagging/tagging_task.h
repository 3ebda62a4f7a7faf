// task: token_classification. See task.h for the contract.
#ifndef WORKER_TASKS_TAGGING_TAGGING_TASK_H_
#define WORKER_TASKS_TAGGING_TAGGING_TASK_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal::tagging {

absl::StatusOr<Task> LoadTaggingTask(const Config& config);

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_TAGGING_TASK_H_
