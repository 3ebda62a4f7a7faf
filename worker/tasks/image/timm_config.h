// What timm's fields in a config.json say of an image network, in both directions.
#ifndef WORKER_TASKS_IMAGE_TIMM_CONFIG_H_
#define WORKER_TASKS_IMAGE_TIMM_CONFIG_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "models/vision/image_classifier.h"
#include "worker/io/files/json_file.h"
#include "worker/tasks/base/model_config.h"

namespace shoal::image {

// The object that describes the model's input: `pretrained_cfg`, or all of `fields` in a flat
// config, which is timm's older form. It is null if there is neither.
const Json& TimmInputSection(const Json& fields);

// What `model_args` change in the network.
struct TimmArguments {
  Json depths;  // Null if they are not stated. The caller checks them.
  std::optional<double> dropout;
};

// Refuses a `file` unless timm is known to make of it the network of `family` that Shoal computes.
absl::StatusOr<TimmArguments> ReadTimmNetwork(const Config& config, const ModelConfigFile& file,
                                              ImageFamily family);

// Adds to an export's `fields` what timm needs to open the folder. MobileNetV2 gets nothing,
// because its tensors have torchvision's names.
void AddTimmFields(const ModelFamily& family, const std::vector<int>& depths,
                   const std::vector<std::string>& class_names, Json& fields);

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_TIMM_CONFIG_H_
