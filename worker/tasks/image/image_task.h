// The convnet, classifying images. task.h gives the contracts.
#ifndef WORKER_TASKS_IMAGE_IMAGE_TASK_H_
#define WORKER_TASKS_IMAGE_IMAGE_TASK_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/base/task.h"

namespace shoal::image {

absl::StatusOr<std::string> FetchImageInputs(const Config& config);
absl::StatusOr<Task> LoadImageTask(const Config& config);

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_IMAGE_TASK_H_
