// One decoder for each image format, among which DecodeImage chooses. An error's message is the
// reason alone, without the path.
#ifndef WORKER_IO_IMAGES_DECODERS_H_
#define WORKER_IO_IMAGES_DECODERS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "worker/io/images/image.h"

namespace shoal {

absl::StatusOr<Image> DecodeJpeg(std::string_view bytes, int64_t max_pixels);
absl::StatusOr<Image> DecodePng(std::string_view bytes, int64_t max_pixels);

// Every decoder calls this check before it takes any memory for the pixels.
absl::Status CheckPixels(int64_t height, int64_t width, int64_t max_pixels);

}  // namespace shoal

#endif  // WORKER_IO_IMAGES_DECODERS_H_
