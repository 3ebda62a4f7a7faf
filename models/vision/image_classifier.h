#ifndef MODELS_VISION_IMAGE_CLASSIFIER_H_
#define MODELS_VISION_IMAGE_CLASSIFIER_H_

#include <memory>
#include <string_view>
#include <vector>

#include "models/model.h"

namespace shoal {

enum class ImageFamily { kMobileNetV2, kResNet, kPreactivationResNet };

struct ImageClassifierConfig {
  static constexpr int kChannels = 3;

  ImageFamily family;
  std::vector<int> depths;  // See blocks.h.
  int image_size = 224;
  float dropout = 0;  // The rate of dropout before the linear layer.
};

// The name of the linear layer, before ".weight" and ".bias".
std::string_view HeadName(ImageFamily family);

// A backbone with batch norm, the mean of its output over each image, and a linear layer. Random
// weights are drawn as torchvision draws them.
std::unique_ptr<Model> MakeImageClassifier(const ImageClassifierConfig& config, int classes);

}  // namespace shoal

#endif  // MODELS_VISION_IMAGE_CLASSIFIER_H_
