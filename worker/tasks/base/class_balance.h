#ifndef WORKER_TASKS_BASE_CLASS_BALANCE_H_
#define WORKER_TASKS_BASE_CLASS_BALANCE_H_

#include "absl/status/status.h"
#include "common/config/config.h"
#include "worker/io/labels/classes.h"
#include "worker/tasks/base/task.h"

namespace shoal {

// Counts the classes of `task.train`, sets `task.class_weights` as train.class_weights says, and
// adds notes on both. A task whose targets each have one of `classes` calls this once its data sets
// are in place, also in a job that does not train.
absl::Status AddClassBalance(const Config& config, const Classes& classes, Task& task);

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_CLASS_BALANCE_H_
