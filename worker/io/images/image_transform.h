#ifndef WORKER_IO_IMAGES_IMAGE_TRANSFORM_H_
#define WORKER_IO_IMAGES_IMAGE_TRANSFORM_H_

#include <cstdint>
#include <vector>

#include "common/config/data_config.h"
#include "models/pixel_scale.h"
#include "worker/io/images/image.h"

namespace shoal {

// How an image becomes a model's input. DataConfig describes the fields.
struct ImageTransform {
  struct Augmentation {
    uint64_t seed = 0;
    Crop crop = Crop::kCenter;
    double min_crop_area = 1;
    bool flip = false;
  };

  ImageSize shape;
  double center_fraction = 1;
  Interpolation interpolation = Interpolation::kBilinear;
  std::vector<double> mean = {0};
  std::vector<double> std = {1};
  Augmentation augmentation;

  // Whether Apply gives such an image back as it is.
  bool Keeps(ImageSize given) const;

  // Crops, resizes and flips. What is random depends on the seed, `sample` and `epoch` alone.
  Image Apply(Image image, int32_t sample, int64_t epoch) const;

  PixelScale Scale() const;
};

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_IMAGE_TRANSFORM_H_
