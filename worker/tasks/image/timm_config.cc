#include "worker/tasks/image/timm_config.h"

#include <algorithm>
#include <string_view>

#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal::image {
namespace {

constexpr size_t kResNetStages = 4;

// The keys of `pretrained_cfg` that are read with the input or the classes, or change no result.
constexpr std::string_view kSectionKeys[] = {"architecture",
                                             "classifier",
                                             "crop_mode",
                                             "crop_pct",
                                             "custom_load",
                                             "description",
                                             "file",
                                             "first_conv",
                                             "fixed_input_size",
                                             "hf_hub_filename",
                                             "hf_hub_id",
                                             "input_size",
                                             "interpolation",
                                             "label_descriptions",
                                             "label_names",
                                             "license",
                                             "mean",
                                             "min_input_size",
                                             "notes",
                                             "num_classes",
                                             "origin_url",
                                             "paper_ids",
                                             "paper_name",
                                             "pool_size",
                                             "source",
                                             "std",
                                             "tag",
                                             "test_crop_pct",
                                             "test_input_size",
                                             "test_pool_size",
                                             "url"};

absl::Status Unsupported(const ModelConfigFile& file, std::string_view key, const Json& value) {
  return InputError(file.path, Printable(key), " is ", ShowJson(value),
                    ", which Shoal's networks do not follow; train this model with a script");
}

// timm has many networks whose tensors look the same, and that compute something else.
absl::Status CheckArchitecture(const Config& config, const ModelConfigFile& file,
                               ImageFamily family) {
  const Json& name = Member(file.fields, "architecture");
  if (name.is_null()) return absl::OkStatus();
  const std::string text = name.is_string() ? name.get<std::string>() : "";
  const std::string stem = text.substr(0, text.find_last_not_of("0123456789") + 1);
  if (family == ImageFamily::kMobileNetV2
          ? text == "mobilenetv2_100"
          : stem == (family == ImageFamily::kResNet ? "resnet" : "resnetv2_")) {
    return absl::OkStatus();
  }
  return InputError(file.path, "architecture is ", ShowJson(name),
                    ", but this job's model.type is ", config.model.family().name);
}

absl::Status CheckSection(const ModelConfigFile& file) {
  for (const Json* object : {&file.fields, &TimmInputSection(file.fields)}) {
    for (const auto& [key, value] : object->items()) {
      if (value.is_null()) continue;
      bool fits = object == &file.fields || std::ranges::count(kSectionKeys, key) > 0;
      if (key == "global_pool") fits = value == "avg";
      if (key == "label_offset") fits = value == 0;
      if (!fits) return Unsupported(file, key, value);
    }
  }
  return absl::OkStatus();
}

// timm's ResNet always has four stages. One with no blocks passes on the channels before it.
Json ResNetChannels(size_t stages) {
  Json channels = Json::array();
  for (size_t stage = 0; stage < kResNetStages; ++stage) {
    channels.push_back(64 << std::min(stage, stages - 1));
  }
  return channels;
}

// The arguments of which Shoal's network has one value.
Json FixedArguments(ImageFamily family, size_t stages) {
  Json fixed = {
      {"in_chans", 3},       {"global_pool", "avg"},
      {"output_stride", 32}, {"avg_down", false},
      {"stem_type", ""},     {"act_layer", family == ImageFamily::kMobileNetV2 ? "relu6" : "relu"}};
  if (family == ImageFamily::kResNet) fixed["channels"] = ResNetChannels(stages);
  return fixed;
}

}  // namespace

const Json& TimmInputSection(const Json& fields) {
  const bool is_flat = !fields.contains("pretrained_cfg") && fields.contains("architecture");
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a section is a part of `fields`.
  return is_flat ? fields : Member(fields, "pretrained_cfg");
}

absl::StatusOr<TimmArguments> ReadTimmNetwork(const Config& config, const ModelConfigFile& file,
                                              ImageFamily family) {
  RETURN_IF_ERROR(CheckArchitecture(config, file, family));
  RETURN_IF_ERROR(CheckSection(file));
  const Json& stated = Member(file.fields, "model_args");
  TimmArguments arguments;
  Json& depths = arguments.depths;
  if (family != ImageFamily::kMobileNetV2) depths = Member(stated, "layers");
  while (family == ImageFamily::kResNet && depths.is_array() && depths.size() > 1 &&
         depths.back() == 0) {
    depths.erase(depths.size() - 1);
  }
  const Json fixed = FixedArguments(family, depths.empty() ? kResNetStages : depths.size());
  for (const auto& [key, value] : stated.items()) {
    bool fits = value.is_null() || value == Member(fixed, key) || key == "num_classes" ||
                key == "zero_init_last" || (key == "layers" && !depths.is_null());
    if (key == "drop_rate" && value.is_number() && value >= 0 && value < 1) {
      arguments.dropout = value.get<double>();
      fits = true;
    } else if (key == "drop_path_rate" || key == "drop_block_rate") {
      fits |= value == 0 || config.purpose != Purpose::kTrain;
    }
    if (!fits) return Unsupported(file, "model_args." + key, value);
  }
  return arguments;
}

void AddTimmFields(const ModelFamily& family, const std::vector<int>& depths,
                   const std::vector<std::string>& class_names, Json& fields) {
  if (family.type == ModelType::kMobileNetV2) return;
  const bool preactivation = family.type == ModelType::kResNet101V2;
  fields["architecture"] = preactivation ? "resnetv2_101" : family.name;
  fields["label_names"] = class_names;
  std::vector<int> layers = depths;
  if (!preactivation && layers.size() < kResNetStages) {
    fields["model_args"]["channels"] = ResNetChannels(layers.size());
    layers.resize(kResNetStages, 0);
  }
  fields["model_args"]["layers"] = layers;
  // timm needs these two names to load the weights with other classes or input channels.
  fields["pretrained_cfg"]["first_conv"] = preactivation ? "stem.conv" : "conv1";
  fields["pretrained_cfg"]["classifier"] = preactivation ? "head.fc" : "fc";
}

}  // namespace shoal::image
