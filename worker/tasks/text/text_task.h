// BERT on one text or a pair: classification, multi_label and regression. task.h gives the
// contracts.
#ifndef WORKER_TASKS_TEXT_TEXT_TASK_H_
#define WORKER_TASKS_TEXT_TEXT_TASK_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal::text {

absl::StatusOr<Task> LoadTextTask(const Config& config);

}  // namespace shoal::text

#endif  // WORKER_TASKS_TEXT_TEXT_TASK_H_
