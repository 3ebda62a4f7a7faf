#include "worker/io/images/exif.h"

#include <libexif/exif-data.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

namespace shoal {

int ExifOrientation(std::string_view exif) {
  if (exif.empty()) return 1;
  const std::string marker = std::string(kExifMarkerStart).append(exif);
  // libexif mends what it loads, so that an orientation of any integer type becomes a short.
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(marker.data()), marker.size()),
      exif_data_unref);
  const ExifEntry* const entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const int value = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return 1 <= value && value <= 8 ? value : 1;
}

Image Upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const auto [height, width, channels] = image.shape;
  const bool transposed = orientation >= 5;
  // A viewer may show the stored columns from the right, and the stored rows from the bottom.
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image upright = {image.shape, std::string(image.pixels.size(), 0)};
  if (transposed) std::swap(upright.shape.height, upright.shape.width);
  for (int64_t row = 0; row < height; ++row) {
    const int64_t y = from_bottom ? height - 1 - row : row;
    for (int64_t column = 0; column < width; ++column) {
      const int64_t x = from_right ? width - 1 - column : column;
      std::memcpy(&upright.pixels[(transposed ? x * height + y : y * width + x) * channels],
                  &image.pixels[(row * width + column) * channels], channels);
    }
  }
  return upright;
}

}  // namespace shoal
