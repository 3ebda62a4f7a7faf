// The network that `model.type` names, for images.
#ifndef WORKER_TASKS_IMAGE_IMAGE_NETWORK_H_
#define WORKER_TASKS_IMAGE_IMAGE_NETWORK_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/files/model_folder.h"
#include "worker/io/images/image_transform.h"
#include "worker/io/labels/classes.h"
#include "worker/tasks/base/model_config.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/image/timm_config.h"

namespace shoal::image {

struct ImageModelSource {
  std::unique_ptr<ModelFolder> pretrained;  // Null for random weights.
  ModelConfigFile file;  // The tensors' shapes say all that is needed, so a folder may do without.
  // The classes that the model offers the job: its `id2label` in training, and otherwise whatever
  // names its head has.
  std::vector<std::string> class_names;
  TimmArguments timm;
};

absl::StatusOr<ImageModelSource> OpenImageModelSource(const Config& config);

// Sets the task's model, initial weights and exported files. `data_orders_classes` says that the
// data set publishes the numbers of its classes.
absl::Status AddImageNetwork(const Config& config, const ImageModelSource& source,
                             const ImageTransform& input, const Classes& classes,
                             bool data_orders_classes, Task& task);

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_IMAGE_NETWORK_H_
