#ifndef WORKER_IO_TESTING_IMAGE_ENCODERS_H_
#define WORKER_IO_TESTING_IMAGE_ENCODERS_H_

#include <string>
#include <string_view>

#include "worker/io/images/image.h"

namespace shoal {

std::string PngBytes(const Image& image, bool interlaced = false);

// Four channels are CMYK. `exif` starts with its TIFF header.
std::string JpegBytes(const Image& image, std::string_view exif = "", bool progressive = false);

}  // namespace shoal

#endif  // WORKER_IO_TESTING_IMAGE_ENCODERS_H_
