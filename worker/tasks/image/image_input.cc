#include "worker/tasks/image/image_input.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/tasks/image/image_set.h"
#include "worker/tasks/image/spec/image_spec.h"
#include "worker/tasks/image/timm_config.h"

namespace shoal::image {
namespace {

constexpr std::string_view kSection = "pretrained_cfg";
constexpr int kImageNetSize = 224;
constexpr double kTimmCenterFraction = 0.875;
constexpr int kConvnetDefaultSize = 32;

ImageTransform DefaultInput(const Config& config, const Json& fields,
                            std::optional<ImageSize> data_shape) {
  if (config.model.family().takes_rgb) {
    // A model of timm's takes timm's defaults for what its config leaves out.
    const bool is_timms = fields.contains("architecture");
    return {.shape = {kImageNetSize, kImageNetSize, 3},
            .center_fraction = is_timms ? kTimmCenterFraction : 1,
            .interpolation = is_timms ? Interpolation::kBicubic : Interpolation::kBilinear,
            .mean = {0.485, 0.456, 0.406},
            .std = {0.229, 0.224, 0.225}};
  }
  const std::optional<ImageSize> stated = ConvnetShapeIn(fields);
  if (data_shape && (config.purpose == Purpose::kTrain || !stated)) return {*data_shape};
  return {stated.value_or(ImageSize{kConvnetDefaultSize, kConvnetDefaultSize, 3})};
}

bool IsWithin(const Json& value, double low, double high) {
  return value.is_number() && low <= value.get<double>() && value.get<double>() <= high;
}

bool AreWithin(const Json& list, double low, double high) {
  return list.is_array() && !list.empty() &&
         std::ranges::all_of(list, [&](const Json& item) { return IsWithin(item, low, high); });
}

absl::Status ApplyStated(const Config& config, const ModelConfigFile& file, ImageTransform& input) {
  const Settings& settings = config.task_settings.Of<Settings>();
  const Json& section = TimmInputSection(file.fields);
  for (const auto& [key, value] : section.items()) {
    if (value.is_null()) continue;
    std::string_view advice;
    bool fits = true;
    if (key == "input_size" && config.model.family().takes_rgb && !settings.image_size) {
      advice = "set data.image_size";
      fits = AreWithin(value, 1, kMaxImageSize) && value.size() == 3 && value[1] == value[2];
      if (fits) input.shape.height = input.shape.width = value[1].get<int>();
    } else if (key == "crop_pct" && !settings.center_fraction) {
      advice = "set data.center_fraction";
      fits = IsWithin(value, kMinCenterFraction, 1);
      if (fits) input.center_fraction = value.get<double>();
    } else if (key == "crop_mode") {
      advice = "to cut out each image's middle all the same, make it \"center\"";
      fits = value == "center";
    } else if (key == "interpolation" && !settings.interpolation) {
      advice = "set data.interpolation";
      fits = value == "bilinear" || value == "bicubic";
      input.interpolation = value == "bicubic" ? Interpolation::kBicubic : Interpolation::kBilinear;
    } else if ((key == "mean" && settings.mean.empty()) || (key == "std" && settings.std.empty())) {
      advice = "set data.mean and data.std";
      fits = AreWithin(value, key == "std" ? kMinImageDeviation : 0, 1);
      if (fits) value.get_to(key == "std" ? input.std : input.mean);
    }
    if (!fits) {
      return InputError(file.path, &section == &file.fields ? "" : absl::StrCat(kSection, "."), key,
                        " is ", ShowJson(value), ", which is not supported; ", advice);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ImageTransform> ChooseImageInput(const Config& config, const ModelConfigFile& file,
                                                std::optional<ImageSize> data_shape) {
  ImageTransform input = DefaultInput(config, file.fields, data_shape);
  RETURN_IF_ERROR(ApplyStated(config, file, input));
  const Settings& settings = config.task_settings.Of<Settings>();
  if (settings.image_size) {
    input.shape.height = input.shape.width = static_cast<int>(*settings.image_size);
  }
  input.center_fraction = settings.center_fraction.value_or(input.center_fraction);
  input.interpolation = settings.interpolation.value_or(input.interpolation);
  if (!settings.mean.empty()) input.mean = settings.mean;
  if (!settings.std.empty()) input.std = settings.std;
  for (const auto& [key, count] :
       {std::pair("data.mean", std::ssize(input.mean)), {"data.std", std::ssize(input.std)}}) {
    if (count == 1 || count == input.shape.channels) continue;
    return InputError(config.Place(key), "has ", Counted(count, "number"), ", but the model takes ",
                      Counted(input.shape.channels, "channel"));
  }
  return input;
}

std::optional<ImageSize> ConvnetShapeIn(const Json& fields) {
  ImageSize shape;
  for (const auto& [key, extent] : {std::pair("image_height", &shape.height),
                                    {"image_width", &shape.width},
                                    {"num_channels", &shape.channels}}) {
    const int most =
        extent == &shape.channels ? LabeledImages::kMaxChannels : LabeledImages::kMaxSide;
    if (!IsWithin(Member(fields, key), 1, most)) return std::nullopt;
    *extent = Member(fields, key).get<int>();
  }
  return shape;
}

Json ImageInputFields(const Config& config, const ImageTransform& input) {
  const auto section = [](const ImageTransform& of) -> Json {
    return {{"input_size", {of.shape.channels, of.shape.height, of.shape.width}},
            {"crop_pct", of.center_fraction},
            {"interpolation", of.interpolation == Interpolation::kBicubic ? "bicubic" : "bilinear"},
            {"mean", of.mean},
            {"std", of.std}};
  };
  if (config.model.family().has_timm_config) return {{kSection, section(input)}};
  Json fields = {{"image_height", input.shape.height},
                 {"image_width", input.shape.width},
                 {"num_channels", input.shape.channels}};
  if (section(input) != section({input.shape})) fields[kSection] = section(input);
  return fields;
}

std::string DescribeImageInput(const ImageTransform& input) {
  return absl::StrCat("Input: ", DescribeImages(input.shape), ", ",
                      input.interpolation == Interpolation::kBicubic ? "bicubic" : "bilinear",
                      ", center fraction ", input.center_fraction, ", mean ",
                      absl::StrJoin(input.mean, " "), ", std ", absl::StrJoin(input.std, " "));
}

}  // namespace shoal::image
