// The task image_classification.
#ifndef WORKER_TASKS_IMAGE_SPEC_IMAGE_SPEC_H_
#define WORKER_TASKS_IMAGE_SPEC_IMAGE_SPEC_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "common/config/task_spec.h"

namespace shoal::image {

// The limits of the keys below, which also hold for a pretrained model's config.json.
inline constexpr int kMaxImageSize = 2048;
inline constexpr double kMinCenterFraction = 0.1;
inline constexpr double kMinImageDeviation = 1e-3;

// What is unset follows the pretrained model, or else the model's family.
struct Settings {
  std::optional<int64_t> image_size;
  std::optional<double>
      center_fraction;  // The share of the shorter side that a centred crop keeps.
  std::optional<Interpolation> interpolation;
  std::vector<double> mean;  // One for all channels, or one for each.
  std::vector<double> std;
  Crop crop = Crop::kCenter;  // The crop, its area and the flip apply only to training.
  double min_crop_area = 0.08;
  bool flip = false;
  bool skip_broken_images = false;
};

const TaskSpec& Spec();

extern const TaskLoader kLoader;

}  // namespace shoal::image

#endif  // WORKER_TASKS_IMAGE_SPEC_IMAGE_SPEC_H_
