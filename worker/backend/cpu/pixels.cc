#include "worker/backend/cpu/pixels.h"

#include <array>

namespace shoal::cpu {

void ScalePixels(Threads threads, ImageShape shape, const uint8_t* bytes, const PixelScale& scale,
                 float* y) {
  const int channels = shape.channels;
  std::array<std::array<float, 256>, PixelScale::kMaxChannels> values;
  for (int c = 0; c < channels; ++c) {
    for (int byte = 0; byte < 256; ++byte) values[c][byte] = scale.ValueOf(byte, c);
  }
  threads.Split(shape.elements(), channels, shape.elements(), [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; pixel += channels) {
      for (int c = 0; c < channels; ++c) y[pixel + c] = values[c][bytes[pixel + c]];
    }
  });
}

}  // namespace shoal::cpu
