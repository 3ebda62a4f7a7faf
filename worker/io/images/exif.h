#ifndef WORKER_IO_IMAGES_EXIF_H_
#define WORKER_IO_IMAGES_EXIF_H_

#include <string_view>

#include "worker/io/images/image.h"

namespace shoal {

// The orientation, 1 to 8, in EXIF data that starts with its TIFF header. 1 if there is none.
int ExifOrientation(std::string_view exif);

// Turns and mirrors an image that is stored in `orientation` as a viewer would.
Image Upright(Image image, int orientation);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_EXIF_H_
