#include "worker/io/images/exif.h"

#include <cstdint>
#include <cstring>
#include <utility>

namespace shoal {

int ExifOrientation(std::string_view exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kLongType = 4;
  constexpr uint64_t kEntryBytes = 12;
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 1;
  // 0 beyond the end.
  const auto number = [&](uint64_t at, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes && at + bytes <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[at + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint64_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return 1 <= value && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

Image Upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const auto [height, width, channels] = image.shape;
  const bool transposed = orientation >= 5;
  // In which order the stored columns and rows are seen.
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
