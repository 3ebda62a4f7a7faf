#ifndef WORKER_IO_IMAGES_IMAGE_H_
#define WORKER_IO_IMAGES_IMAGE_H_

#include <cstdint>
#include <string>

namespace shoal {

enum class Split { kTrain, kTest };

struct ImageSize {
  int height = 0;
  int width = 0;
  int channels = 0;  // Grey, grey and alpha, RGB, or RGB and alpha.

  int64_t bytes() const { return int64_t{height} * width * channels; }
  bool operator==(const ImageSize&) const = default;
};

struct Image {
  ImageSize shape;
  std::string pixels;  // [height, width, channels] Unsigned bytes.
};

struct LabeledImages {
  static constexpr int kMaxSide = 4096;
  static constexpr int kMaxChannels = 4;

  ImageSize shape;
  std::string pixels;  // [images, height, width, channels] Unsigned bytes.
  std::string labels;  // [images] Unsigned bytes; zeros without a labels file. At least one.
};

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_IMAGE_H_
