#ifndef WORKER_TASKS_HOLDOUT_ROW_SUBSET_H_
#define WORKER_TASKS_HOLDOUT_ROW_SUBSET_H_

#include <vector>

#include "worker/tasks/base/task.h"

namespace shoal::holdout {

// Removes rows from the evaluation data and the scorer of `task`.
// `left_out` has a flag for each row, and at least one is false.
void LeaveOutRows(const std::vector<bool>& left_out, Task& task);

}  // namespace shoal::holdout

#endif  // WORKER_TASKS_HOLDOUT_ROW_SUBSET_H_
