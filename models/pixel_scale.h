#ifndef MODELS_PIXEL_SCALE_H_
#define MODELS_PIXEL_SCALE_H_

#include <array>
#include <cstdint>

namespace shoal {

// Maps an image's bytes to a model's inputs. It is constexpr, which lets CUDA kernels call it.
struct PixelScale {
  static constexpr int kMaxChannels = 4;

  constexpr float ValueOf(uint8_t byte, int channel) const {
    // Selected rather than indexed, so that a kernel keeps the arrays in registers.
    const auto own = [channel](const std::array<float, kMaxChannels>& all) {
      return channel == 0 ? all[0] : channel == 1 ? all[1] : channel == 2 ? all[2] : all[3];
    };
    return (static_cast<float>(byte) / 255 - own(mean)) / own(std);
  }

  std::array<float, kMaxChannels> mean = {0, 0, 0, 0};
  std::array<float, kMaxChannels> std = {1, 1, 1, 1};
};

}  // namespace shoal

#endif  // MODELS_PIXEL_SCALE_H_
