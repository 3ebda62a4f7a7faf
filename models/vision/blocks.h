// The layers of the published networks.
#ifndef MODELS_VISION_BLOCKS_H_
#define MODELS_VISION_BLOCKS_H_

#include <vector>

#include "models/vision/backbone.h"

namespace shoal::vision {

// `depths` are the numbers of blocks in each stage, of which a ResNet has at most 4 and a MobileNet
// at most 7.

// He et al. 2015, with the stride on the 3x3 convolution. Names are torchvision's and timm's.
void AddResNet(const std::vector<int>& depths, Backbone& backbone);

// He et al. 2016: each convolution follows its norm and ReLU. Names are those of timm's resnetv2.
void AddPreactivationResNet(const std::vector<int>& depths, Backbone& backbone);

// Sandler et al. 2018. Names are torchvision's.
void AddMobileNetV2(const std::vector<int>& depths, Backbone& backbone);

}  // namespace shoal::vision

#endif  // MODELS_VISION_BLOCKS_H_
