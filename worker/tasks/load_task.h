// Turns a job's config into the model and data that it names.
#ifndef WORKER_TASKS_LOAD_TASK_H_
#define WORKER_TASKS_LOAD_TASK_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal {

// Downloads, and tokenises for pre-training, what `config` names and the cache lacks, with progress
// on standard error. Returns Task::revision. Processes may do this at the same time, and may be
// killed while they do.
absl::StatusOr<std::string> FetchInputs(const Config& config);

// Fetches, reads and checks everything. Faults in the user's config or files are InvalidArgument,
// with one line that names the file and place.
absl::StatusOr<Task> LoadTask(const Config& config);

}  // namespace shoal

#endif  // WORKER_TASKS_LOAD_TASK_H_
