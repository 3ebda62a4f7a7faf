// Recognises and decodes image files. A new format gets a decoder in decoders.h, and its signature
// in image_file.cc.
#ifndef WORKER_IO_IMAGES_IMAGE_FILE_H_
#define WORKER_IO_IMAGES_IMAGE_FILE_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "worker/io/images/image.h"

namespace shoal {

inline constexpr int64_t kMaxImageBytes = 256 << 20;
inline constexpr int64_t kMaxImagePixels = 128'000'000;

// Whether a file's extension, in any case, is that of an image, even of a kind that is not read.
bool IsImageName(std::string_view path);

// Whether `bytes` start as a JPEG or a PNG does.
bool StartsLikeImage(std::string_view bytes);

// Decodes a JPEG or a PNG, whatever its name, upright and to 8 bits. Errors begin with `path`.
absl::StatusOr<Image> DecodeImage(std::string_view bytes, std::string_view path,
                                  int64_t max_pixels = kMaxImagePixels);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_IMAGE_FILE_H_
