#ifndef WORKER_IO_IMAGES_RESAMPLE_H_
#define WORKER_IO_IMAGES_RESAMPLE_H_

#include <cstdint>

#include "common/config/data_config.h"
#include "worker/io/images/image.h"

namespace shoal {

// Along one side: the source's pixels from `first` on are stretched from `size` to `scaled`, and
// `kept` of those are taken from `offset` on. What lies outside the scaled ones is black.
struct Stretching {
  int first;
  int size;
  int64_t scaled;
  int64_t offset;
  int kept;
  bool reversed = false;
};

// Filters as Pillow does, which pretrained models have learnt on: widened when it shrinks, and in
// integers, which give the same bytes on every machine.
Image Resample(const Image& image, Stretching down, Stretching across, Interpolation interpolation);

// `channels` is 1, 3 or the image's own. What is transparent becomes white.
Image WithChannels(Image image, int channels);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_RESAMPLE_H_
