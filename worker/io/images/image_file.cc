#include "worker/io/images/image_file.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "worker/io/files/input_error.h"
#include "worker/io/images/decoders.h"

namespace shoal {
namespace {

constexpr std::string_view kJpegStart = "\xFF\xD8";

}  // namespace

bool IsImageName(std::string_view path) {
  constexpr std::array kExtensions = {".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".avif",
                                      ".bmp", ".gif",  ".heic", ".heif", ".jxl", ".pgm",
                                      ".ppm", ".tif",  ".tiff", ".webp"};
  return std::ranges::any_of(kExtensions,
                             [&](const char* end) { return absl::EndsWithIgnoreCase(path, end); });
}

bool StartsLikeImage(std::string_view bytes) {
  return bytes.starts_with(kJpegStart) || bytes.starts_with("\x89PNG");
}

absl::Status CheckPixels(int64_t height, int64_t width, int64_t max_pixels) {
  if (height * width <= max_pixels) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "it is ", width, " wide and ", height, " high; the limit is ", Counted(max_pixels, "pixel")));
}

absl::StatusOr<Image> DecodeImage(std::string_view bytes, std::string_view path,
                                  int64_t max_pixels) {
  if (bytes.empty()) return InputError(path, "is empty");
  const bool jpeg = bytes.starts_with(kJpegStart);
  if (!StartsLikeImage(bytes)) {
    return InputError(path,
                      "is neither JPEG nor PNG, which are the kinds of picture that are read");
  }
  absl::StatusOr<Image> image = (jpeg ? DecodeJpeg : DecodePng)(bytes, max_pixels);
  if (image.ok()) return image;
  return InputError(path, "cannot be read as a ", jpeg ? "JPEG" : "PNG", ": ",
                    Printable(image.status().message()));
}

}  // namespace shoal
