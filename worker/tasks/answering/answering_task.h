// task: question_answering. See task.h for the contract.
#ifndef WORKER_TASKS_ANSWERING_ANSWERING_TASK_H_
#define WORKER_TASKS_ANSWERING_ANSWERING_TASK_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal::answering {

absl::StatusOr<Task> LoadAnsweringTask(const Config& config);

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_ANSWERING_TASK_H_
