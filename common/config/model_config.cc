#include "common/config/model_config.h"

#include <algorithm>

namespace shoal {

const std::vector<ModelFamily>& ModelFamilies() {
  using enum ModelType;
  const auto imagenet = [](ModelType type, std::string_view name) {
    return ModelFamily{type,
                       name,
                       Modality::kImages,
                       /*may_have_dropout=*/true,
                       /*has_batch_norm=*/true,
                       /*takes_rgb=*/true,
                       /*has_timm_config=*/true,
                       /*from_imagenet=*/true};
  };
  static const auto* const families = new std::vector<ModelFamily>{
      {.type = kBert, .name = "bert", .input = Modality::kText, .may_have_dropout = true},
      {.type = kConvnet, .name = "convnet", .input = Modality::kImages},
      imagenet(kMobileNetV2, "mobilenet_v2"),
      imagenet(kResNet50, "resnet50"),
      imagenet(kResNet101, "resnet101"),
      imagenet(kResNet101V2, "resnet101_v2"),
      {.type = kExternal, .name = "external"},
  };
  return *families;
}

const ModelFamily& ModelConfig::family() const {
  return *std::ranges::find(ModelFamilies(), type, &ModelFamily::type);
}

}  // namespace shoal
