#ifndef WORKER_IO_IMAGES_EXIF_H_
#define WORKER_IO_IMAGES_EXIF_H_

#include <string_view>

#include "worker/io/images/image.h"

namespace shoal {

// In a JPEG's marker, these bytes stand before the EXIF data.
inline constexpr std::string_view kExifMarkerStart("Exif\0\0", 6);

// Returns the orientation, 1 to 8, in EXIF data that starts with its TIFF header; by default 1.
int ExifOrientation(std::string_view exif);

// Turns and mirrors an image that is stored in `orientation` as a viewer would.
Image Upright(Image image, int orientation);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_EXIF_H_
