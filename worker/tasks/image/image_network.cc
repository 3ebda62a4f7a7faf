#include "worker/tasks/image/image_network.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "models/vision/convnet.h"
#include "models/vision/image_classifier.h"
#include "worker/io/files/input_error.h"
#include "worker/io/hub/hub.h"
#include "worker/tasks/base/class_names.h"
#include "worker/tasks/base/initial_weights.h"
#include "worker/tasks/base/pretrained_weights.h"
#include "worker/tasks/image/image_input.h"

namespace shoal::image {
namespace {

constexpr int kMaxDepth = 100;

// `type` is a family from ImageNet.
ImageClassifierConfig PublishedNetwork(ModelType type) {
  using enum ModelType;
  if (type == kResNet50) return {ImageFamily::kResNet, {3, 4, 6, 3}};
  if (type == kResNet101) return {ImageFamily::kResNet, {3, 4, 23, 3}};
  if (type == kResNet101V2) return {ImageFamily::kPreactivationResNet, {3, 4, 23, 3}};
  CHECK(type == kMobileNetV2) << "the family has no published network here";
  return {.family = ImageFamily::kMobileNetV2, .depths = {1, 2, 3, 4, 3, 3, 1}, .dropout = 0.2F};
}

absl::StatusOr<ImageClassifierConfig> ChooseNetwork(const Config& config,
                                                    const ImageModelSource& source,
                                                    int image_size) {
  const ModelConfigFile& file = source.file;
  ImageClassifierConfig network = PublishedNetwork(config.model.type);
  network.image_size = image_size;
  network.dropout = static_cast<float>(
      config.model.dropout.value_or(source.timm.dropout.value_or(network.dropout)));
  Json depths = Member(file.fields, "depths");
  std::string place = file.path + ": depths";
  if (depths.is_null()) {
    depths = source.timm.depths;
    place = file.path + ": model_args.layers";
  }
  for (const auto& [key, text] : config.model.config) {
    place = config.Place("model.config." + key);
    if (key != "depths") {
      return InputError(place, "is no setting of this model, which has only depths");
    }
    ASSIGN_OR_RETURN(depths, ParseJson(text, place));
  }
  if (depths.is_null()) return network;
  const auto is_depth = [](const Json& item) {
    return item.is_number_integer() && item >= 1 && item <= kMaxDepth;
  };
  if (!depths.is_array() || depths.empty() || depths.size() > network.depths.size() ||
      !std::ranges::all_of(depths, is_depth)) {
    return InputError(place, "expected up to ", network.depths.size(),
                      " numbers of blocks, from 1 to ", kMaxDepth, ", such as ",
                      ShowJson(network.depths), ", not ", ShowJson(depths));
  }
  depths.get_to(network.depths);
  return network;
}

// The layers of timm's mobilenetv2_100, by torchvision's names.
std::map<std::string, std::string, std::less<>> TimmMobileNetLayers(
    const std::vector<int>& depths) {
  std::map<std::string, std::string, std::less<>> ours = {
      {"conv_stem", "features.0.0"}, {"bn1", "features.0.1"}, {"classifier", "classifier.1"}};
  using Parts = std::vector<std::pair<const char*, const char*>>;
  const Parts plain = {{"conv_dw", "0.0"}, {"bn1", "0.1"}, {"conv_pw", "1"}, {"bn2", "2"}};
  const Parts expanding = {{"conv_pw", "0.0"}, {"bn1", "0.1"},    {"conv_dw", "1.0"},
                           {"bn2", "1.1"},     {"conv_pwl", "2"}, {"bn3", "3"}};
  int number = 1;
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    for (int block = 0; block < depths[stage]; ++block, ++number) {
      for (const auto& [theirs, own] : stage == 0 ? plain : expanding) {
        ours[absl::StrCat("blocks.", stage, ".", block, ".", theirs)] =
            absl::StrCat("features.", number, ".conv.", own);
      }
    }
  }
  ours["conv_head"] = absl::StrCat("features.", number, ".0");
  ours["bn2"] = absl::StrCat("features.", number, ".1");
  return ours;
}

// Names the classes of a model that does not: LABEL_0 and so on, one for each row of its head.
absl::StatusOr<std::vector<std::string>> NumberedClasses(ModelType type, ModelFolder& folder) {
  ASSIGN_OR_RETURN(const std::vector<SafetensorsFile> files, OpenWeightFiles(folder));
  const std::string head = absl::StrCat(HeadName(PublishedNetwork(type).family), ".bias");
  int64_t count = 0;
  for (const SafetensorsFile& file : files) {
    for (const auto& [name, tensor] : file.tensors()) {
      if ((name.ends_with(head) || name == "classifier.bias") && tensor.shape.size() == 1) {
        count = tensor.shape[0];
      }
    }
  }
  return PlaceholderNames(std::min<int64_t>(count, Classes::kMaxClasses));
}

}  // namespace

absl::StatusOr<ImageModelSource> OpenImageModelSource(const Config& config) {
  const ModelFamily& family = config.model.family();
  const bool has_vocab = !config.model.vocab.empty();
  if (has_vocab || (!config.model.config.empty() && !family.from_imagenet)) {
    return InputError(config.Place(has_vocab ? "model.vocab" : "model.config"),
                      "does not apply to model.type ", family.name);
  }
  ImageModelSource source;
  if (config.model.pretrained.empty()) return source;
  ASSIGN_OR_RETURN(
      source.pretrained,
      hub::OpenModelFolder(config.model.pretrained, config.model.revision,
                           config.Place("model.pretrained"), hub::HubSettingsFromEnvironment()));
  ASSIGN_OR_RETURN(const std::optional<std::string> path, source.pretrained->Find("config.json"));
  if (path) {
    ASSIGN_OR_RETURN(source.file, ReadModelConfig(*path, family.name));
    if (family.has_timm_config) {
      const ImageFamily network = PublishedNetwork(family.type).family;
      ASSIGN_OR_RETURN(source.timm, ReadTimmNetwork(config, source.file, network));
    }
    const Json& fields = source.file.fields;
    source.class_names =
        config.purpose == Purpose::kTrain ? ClassNamesIn(fields) : HeadNamesIn(fields);
  }
  if (source.class_names.empty() && family.from_imagenet) {
    ASSIGN_OR_RETURN(source.class_names, NumberedClasses(config.model.type, *source.pretrained));
  }
  return source;
}

absl::Status AddImageNetwork(const Config& config, const ImageModelSource& source,
                             const ImageTransform& input, const Classes& classes,
                             bool data_orders_classes, Task& task) {
  const ModelFamily& family = config.model.family();
  WeightsOrigin origin = {.seed = static_cast<uint64_t>(config.seed),
                          .folder = source.pretrained.get(),
                          .rules = {.head = "fc."},
                          .needs_head = config.purpose != Purpose::kTrain};
  Json fields = ImageInputFields(config, input);
  fields["model_type"] = family.name;
  if (family.from_imagenet) {
    ASSIGN_OR_RETURN(const ImageClassifierConfig network,
                     ChooseNetwork(config, source, input.shape.height));
    task.model = MakeImageClassifier(network, classes.size());
    fields["depths"] = network.depths;
    fields["num_classes"] = classes.size();
    if (family.has_timm_config) AddTimmFields(family, network.depths, classes.names(), fields);
    origin.rules = {
        .base = "module.", .head = absl::StrCat(HeadName(network.family), "."), .uses_all = true};
    if (network.family == ImageFamily::kMobileNetV2) {
      origin.rules.layer_aliases = TimmMobileNetLayers(network.depths);
    }
  } else {
    CHECK(family.type == ModelType::kConvnet) << "nothing builds model.type " << family.name;
    task.model =
        MakeConvnet({input.shape.height, input.shape.width, input.shape.channels}, classes.size());
  }
  // A job that does not train has taken its classes from the model, in the model's order.
  if (config.purpose == Purpose::kTrain) {
    origin.rules.head_reuse = MatchClasses(HeadNamesIn(source.file.fields), classes.names(),
                                           Classes::AreListed(config) || data_orders_classes);
  }
  task.notes.push_back(absl::StrCat("Model: ", family.name, ", ",
                                    Counted(task.model->parameters().total_size(), "parameter"),
                                    family.has_batch_norm ? " with its running statistics" : ""));
  task.export_files["config.json"] = ClassifierConfigText(std::move(fields), classes.names());
  return SetInitialWeights(origin, task);
}

}  // namespace shoal::image
