// What an image model takes: size, crop and normalisation. A config.json has them as timm's does.
#ifndef WORKER_TASKS_IMAGE_IMAGE_INPUT_H_
#define WORKER_TASKS_IMAGE_IMAGE_INPUT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/files/json_file.h"
#include "worker/io/images/image_transform.h"
#include "worker/tasks/base/model_config.h"

namespace shoal::image {

// Each setting is the job's, else that of the pretrained model's `file`, else the model type's.
// `data_shape` is that of all the job's images, if they have one. There is no augmentation.
absl::StatusOr<ImageTransform> ChooseImageInput(const Config& config, const ModelConfigFile& file,
                                                std::optional<ImageSize> data_shape);

// The input that a convnet's config.json states.
std::optional<ImageSize> ConvnetShapeIn(const Json& fields);

// The fields of config.json from which ChooseImageInput gets `input` again.
Json ImageInputFields(const Config& config, const ImageTransform& input);

// A line for start-up.
std::string DescribeImageInput(const ImageTransform& input);

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_IMAGE_INPUT_H_
