#include "worker/io/images/image_transform.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/base/philox.h"
#include "worker/io/images/resample.h"

namespace shoal {
namespace {

constexpr uint32_t kCropAttempts = 10;
constexpr double kMaxAspect = 4.0 / 3;
// The largest shift is a side divided by this, as with CIFAR's usual 4 pixels of 32.
constexpr int kShiftsInASide = 8;

struct View {
  Stretching down;
  Stretching across;
};

double Unit(uint32_t bits) { return bits * 0x1p-32; }
int Below(int count, uint32_t bits) { return static_cast<int>(count * Unit(bits)); }

// Chooses the crop of torchvision's Resize and CenterCrop.
View Centered(ImageSize given, ImageSize shape, double fraction) {
  auto height = static_cast<int64_t>(shape.height / fraction);
  auto width = static_cast<int64_t>(shape.width / fraction);
  if (given.height * width <= given.width * height) {
    width = height * given.width / given.height;
  } else {
    height = width * given.height / given.width;
  }
  const auto side = [](int size, int64_t scaled, int kept) {
    return Stretching{0, size, scaled, std::llrint(static_cast<double>(scaled - kept) / 2), kept};
  };
  return {side(given.height, height, shape.height), side(given.width, width, shape.width)};
}

// Draws a crop as torchvision's RandomResizedCrop does, but with no logarithm, whose last bit may
// differ by machine.
template <typename Draw>
View Resized(ImageSize given, ImageSize shape, double min_area, const Draw& draw) {
  const auto view = [&](int top, int height, int left, int width) {
    return View{{top, height, shape.height, 0, shape.height},
                {left, width, shape.width, 0, shape.width}};
  };
  for (uint32_t attempt = 1; attempt <= kCropAttempts; ++attempt) {
    const PhiloxBlock bits = draw(attempt);
    const double area = (min_area + (1 - min_area) * Unit(bits[0])) * given.height * given.width;
    const double stretch = 1 + (kMaxAspect - 1) * Unit(bits[1]);
    const double aspect = bits[1] % 2 == 0 ? stretch : 1 / stretch;
    const auto height = static_cast<int>(std::lround(std::sqrt(area / aspect)));
    const auto width = static_cast<int>(std::lround(std::sqrt(area * aspect)));
    if (height < 1 || height > given.height || width < 1 || width > given.width) continue;
    return view(Below(given.height - height + 1, bits[2]), height,
                Below(given.width - width + 1, bits[3]), width);
  }
  const int height =
      std::min(given.height, static_cast<int>(std::lround(given.width * kMaxAspect)));
  const int width = std::min(given.width, static_cast<int>(std::lround(given.height * kMaxAspect)));
  return view((given.height - height) / 2, height, (given.width - width) / 2, width);
}

void Shift(Stretching& side, uint32_t bits) {
  const int most = side.kept / kShiftsInASide;
  side.offset += Below(2 * most + 1, bits) - most;
}

}  // namespace

bool ImageTransform::Keeps(ImageSize given) const {
  return given == shape && center_fraction == 1 && augmentation.crop == Crop::kCenter &&
         !augmentation.flip;
}

Image ImageTransform::Apply(Image image, int32_t sample, int64_t epoch) const {
  if (Keeps(image.shape)) return image;
  const PhiloxKey key = KeyFor(augmentation.seed, RandomPurpose::kAugmentation);
  const auto draw = [&](uint32_t number) {
    return Philox(key, {static_cast<uint32_t>(sample), static_cast<uint32_t>(epoch), number, 0});
  };
  View view = augmentation.crop == Crop::kResized
                  ? Resized(image.shape, shape, augmentation.min_crop_area, draw)
                  : Centered(image.shape, shape, center_fraction);
  const PhiloxBlock bits = draw(0);
  if (augmentation.crop == Crop::kShifted) {
    Shift(view.down, bits[0]);
    Shift(view.across, bits[1]);
  }
  view.across.reversed = augmentation.flip && bits[2] % 2 == 1;
  return Resample(WithChannels(std::move(image), shape.channels), view.down, view.across,
                  interpolation);
}

PixelScale ImageTransform::Scale() const {
  PixelScale scale;
  for (int channel = 0; channel < shape.channels; ++channel) {
    scale.mean[channel] = static_cast<float>(mean[channel % mean.size()]);
    scale.std[channel] = static_cast<float>(std[channel % std.size()]);
  }
  return scale;
}

}  // namespace shoal
