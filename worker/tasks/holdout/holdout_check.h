// Ensures that `data.eval_fraction` never scores a row that the model was trained on.
#ifndef WORKER_TASKS_HOLDOUT_HOLDOUT_CHECK_H_
#define WORKER_TASKS_HOLDOUT_HOLDOUT_CHECK_H_

#include "absl/status/status.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal::holdout {

// `task` is what `loader` gave for `config`. With `data.eval_fraction`, this leaves out the
// held-out rows that repeat a row of the training side, and those that the model was trained on
// before. The job is refused if the latter are many, or if it cannot be known which they are. A job
// that trains also gains its record among the export files. The training side is never changed.
absl::Status CheckHoldout(const Config& config, const TaskLoader& loader, Task& task);

}  // namespace shoal::holdout

#endif  // WORKER_TASKS_HOLDOUT_HOLDOUT_CHECK_H_
