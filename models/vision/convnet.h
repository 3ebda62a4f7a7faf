#ifndef MODELS_VISION_CONVNET_H_
#define MODELS_VISION_CONVNET_H_

#include <memory>

#include "models/model.h"

namespace shoal {

struct ConvnetConfig {
  // Smaller images leave nothing after the second pooling.
  static constexpr int kMinImageSize = 16;

  int height = 28;
  int width = 28;
  int channels = 1;
};

// 5x5x32 convolution, ReLU, 2x2 max-pool, 5x5x64 convolution, ReLU, 2x2 max-pool, dense. Tensors
// are conv1, conv2 and fc (each .weight and .bias), laid out and initialised as PyTorch's Conv2d
// and Linear are; fc reads its input flattened channels first.
std::unique_ptr<Model> MakeConvnet(const ConvnetConfig& config, int classes);

}  // namespace shoal

#endif  // MODELS_VISION_CONVNET_H_
