#include "worker/tasks/image/spec/image_spec.h"

#include "common/config/file/keys.h"
#include "worker/tasks/text/spec/text_spec.h"

namespace shoal::image {
namespace {

// The metrics of a text's classification and top-5 accuracy, which ImageNet's networks show second.
std::vector<MetricSpec> Metrics() {
  std::vector<MetricSpec> metrics = text::ClassificationSpec().metrics;
  metrics.insert(metrics.begin() + 1, {"top5_accuracy", nullptr, [](const Config& c) {
                                         return c.model.family().from_imagenet;
                                       }});
  metrics.push_back(
      {"top5_accuracy", nullptr, [](const Config& c) { return !c.model.family().from_imagenet; }});
  return metrics;
}

}  // namespace

const TaskSpec& Spec() {
  using enum KeyEffect;
  using config_value::Choice, config_value::Ends, config_value::Flag, config_value::Integer,
      config_value::List, config_value::Number, config_value::Optional;
  static const auto* const spec = new TaskSpec{
      .name = "image_classification",
      .input = Modality::kImages,
      .formats = {"idx", "cifar", "pictures"},
      .data_kind = "images",
      .shared_keys = {"data.labels", "data.first_label", "train.label_smoothing",
                      "train.class_weights"},
      .own_keys = {TaskKey("data.image_size", &Settings::image_size, kResult,
                           Optional(Integer(1, kMaxImageSize))),
                   TaskKey("data.center_fraction", &Settings::center_fraction, kResult,
                           Optional(Number(kMinCenterFraction, 1))),
                   TaskKey("data.interpolation", &Settings::interpolation, kResult,
                           Optional(Choice<Interpolation>({"bilinear", "bicubic"}))),
                   TaskKey("data.mean", &Settings::mean, kResult, List(Number(0, 1))),
                   TaskKey("data.std", &Settings::std, kResult,
                           List(Number(kMinImageDeviation, 1))),
                   TaskKey("data.crop", &Settings::crop, kResult,
                           Choice<Crop>({"center", "shifted", "resized"})),
                   TaskKey("data.min_crop_area", &Settings::min_crop_area, kResult,
                           Number(0, 1, Ends::kAboveMin)),
                   TaskKey("data.flip", &Settings::flip, kResult, Flag()),
                   TaskKey("data.skip_broken_images", &Settings::skip_broken_images, kSpeed,
                           Flag())},
      .conditions = {{{"data.min_crop_area"},
                      "data.crop",
                      "data.crop resized",
                      [](const Config& c) {
                        return c.task_settings.Of<Settings>().crop == Crop::kResized;
                      }}},
      .foreign_names = {{"crop_pct", "data.center_fraction"}, {"img_size", "data.image_size"}},
      .metrics = Metrics(),
  };
  return *spec;
}

}  // namespace shoal::image
