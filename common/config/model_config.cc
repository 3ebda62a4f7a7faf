#include "common/config/model_config.h"

#include <algorithm>

namespace shoal {

const std::vector<ModelFamily>& ModelFamilies() {
  using enum ModelType;
  const auto encoder = [](ModelType type, std::string_view name) {
    return ModelFamily{type, name, Modality::kText, /*may_have_dropout=*/true};
  };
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
      encoder(kAuto, "auto"),
      encoder(kBert, "bert"),
      encoder(kRoberta, "roberta"),
      encoder(kXlmRoberta, "xlm-roberta"),
      encoder(kDistilBert, "distilbert"),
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

bool AutoMayMeanOtherType(const ModelConfig& a, const ModelConfig& b) {
  const auto may_mean = [](const ModelConfig& open, const ModelConfig& stated) {
    if (open.type != ModelType::kAuto || stated.family().input != Modality::kText) return false;
    return !open.pretrained.empty() || stated.type == ModelType::kBert;
  };
  return may_mean(a, b) || may_mean(b, a);
}

}  // namespace shoal
