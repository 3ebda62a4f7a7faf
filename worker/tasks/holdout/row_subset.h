#ifndef WORKER_TASKS_HOLDOUT_ROW_SUBSET_H_
#define WORKER_TASKS_HOLDOUT_ROW_SUBSET_H_

#include <vector>

#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal {

// Removes rows from the evaluation data and the scorer of `task`, which is of that `kind`.
// `left_out` has a flag for each row, and at least one is false.
void LeaveOutRows(TaskKind kind, const std::vector<bool>& left_out, Task& task);

}  // namespace shoal

#endif  // WORKER_TASKS_HOLDOUT_ROW_SUBSET_H_
