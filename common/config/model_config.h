#ifndef COMMON_CONFIG_MODEL_CONFIG_H_
#define COMMON_CONFIG_MODEL_CONFIG_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

enum class ModelType {
  kAuto,  // The text family that the pretrained model's config.json names, or else BERT.
  kBert,
  kRoberta,
  kXlmRoberta,
  kDistilBert,
  kConvnet,
  kMobileNetV2,
  kResNet50,
  kResNet101,
  kResNet101V2,
  kExternal
};

// What a model takes as input, which is kUnknown where a script has the model.
enum class Modality { kUnknown, kText, kImages };

// What is true of every model of one `model.type`. A family has only the properties that it states.
struct ModelFamily {
  ModelType type;
  std::string_view name;
  Modality input = Modality::kUnknown;
  bool may_have_dropout = false;
  bool has_batch_norm = false;
  // The network takes RGB images of any size, by default as ImageNet's models do.
  bool takes_rgb = false;
  // The model's config.json has timm's fields.
  bool has_timm_config = false;
  // The model is published with ImageNet's classes, and judged by top-5 accuracy as well as by
  // top-1.
  bool from_imagenet = false;
};

// The table of families, in the order in which messages list them.
const std::vector<ModelFamily>& ModelFamilies();

struct ModelConfig {
  ModelType type = ModelType::kAuto;
  std::string pretrained;  // A folder, or else a hub name.
  std::string revision;    // The branch, tag or commit of a hub name.
  // Fields of a Hugging Face config.json, each as JSON text. They override the pretrained model's.
  std::map<std::string, std::string> config;
  std::string vocab;  // A tokenizer's file or folder, or else a hub name.
  std::optional<bool> lowercase;
  std::optional<double> dropout;
  std::vector<std::string> freeze;   // Patterns of tensor names.
  double batch_norm_momentum = 0.1;  // A step's share in the running statistics.

  const ModelFamily& family() const;
  // Whether the model and the data belong to the user's script.
  bool is_external() const { return type == ModelType::kExternal; }
};

// Whether `auto` in one of the two may stand for the type that the other states. Only a worker
// knows a pretrained model's type, and it refuses a stated one that is wrong.
bool AutoMayMeanOtherType(const ModelConfig& a, const ModelConfig& b);

}  // namespace shoal

#endif  // COMMON_CONFIG_MODEL_CONFIG_H_
