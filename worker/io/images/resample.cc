#include "worker/io/images/resample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace shoal {
namespace {

constexpr int kWeightBits = 22;
constexpr int32_t kHalf = 1 << (kWeightBits - 1);

char Rounded(int32_t sum) {
  return static_cast<char>(std::clamp((sum + kHalf) >> kWeightBits, 0, 255));
}

// The cubic is Keys's, with a = -0.5.
double Filter(Interpolation interpolation, double x) {
  x = std::abs(x);
  if (interpolation == Interpolation::kBilinear) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

// The source's pixels that make one of the result's.
struct Taps {
  int first = 0;
  std::vector<int32_t> weights;
};

std::vector<Taps> TapsOf(const Stretching& side, Interpolation interpolation) {
  const double scale = side.size / static_cast<double>(side.scaled);
  const double widening = std::max(scale, 1.0);
  const double reach = widening * (interpolation == Interpolation::kBilinear ? 1 : 2);
  std::vector<Taps> all(side.kept);
  std::vector<double> exact;
  for (int i = 0; i < side.kept; ++i) {
    if (side.offset + i < 0 || side.offset + i >= side.scaled) continue;
    const double center = (static_cast<double>(side.offset + i) + 0.5) * scale;
    const int begin = std::max(0, static_cast<int>(std::floor(center - reach + 0.5)));
    const int end = std::min(side.size, static_cast<int>(std::floor(center + reach + 0.5)));
    exact.clear();
    for (int x = begin; x < end; ++x) {
      exact.push_back(Filter(interpolation, (x - center + 0.5) / widening));
    }
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    all[i].first = side.first + begin;
    all[i].weights.reserve(exact.size());
    for (const double weight : exact) {
      all[i].weights.push_back(
          static_cast<int32_t>(std::lround(weight / total * (1 << kWeightBits))));
    }
  }
  if (side.reversed) std::ranges::reverse(all);
  return all;
}

template <int kChannels>
void ResampleRow(const uint8_t* source, const std::vector<Taps>& columns, char* result) {
  for (const Taps& taps : columns) {
    std::array<int32_t, kChannels> sums = {};
    const uint8_t* next = source + int64_t{taps.first} * kChannels;
    for (const int32_t weight : taps.weights) {
      for (int32_t& sum : sums) sum += weight * *next++;
    }
    for (const int32_t sum : sums) *result++ = Rounded(sum);
  }
}

}  // namespace

Image Resample(const Image& image, Stretching down, Stretching across,
               Interpolation interpolation) {
  constexpr std::array kRowResamplers = {ResampleRow<1>, ResampleRow<2>, ResampleRow<3>,
                                         ResampleRow<4>};
  const int channels = image.shape.channels;
  const std::vector<Taps> columns = TapsOf(across, interpolation);
  const int64_t row_bytes = int64_t{across.kept} * channels;
  // Each row is made when it is first needed.
  std::vector<std::string> narrowed(image.shape.height);
  std::vector<int32_t> sums(row_bytes);
  Image result = {{down.kept, across.kept, channels}};
  result.pixels.resize(result.shape.bytes());
  auto next = result.pixels.begin();
  for (const Taps& taps : TapsOf(down, interpolation)) {
    std::ranges::fill(sums, 0);
    for (int64_t y = taps.first; const int32_t weight : taps.weights) {
      if (narrowed[y].empty()) {
        narrowed[y].resize(row_bytes);
        const char* const source = &image.pixels[y * image.shape.width * channels];
        kRowResamplers[channels - 1](reinterpret_cast<const uint8_t*>(source), columns,
                                     narrowed[y].data());
      }
      std::ranges::transform(sums, narrowed[y++], sums.begin(),
                             [weight](int32_t sum, uint8_t value) { return sum + weight * value; });
    }
    next = std::ranges::transform(sums, next, Rounded).out;
  }
  return result;
}

Image WithChannels(Image image, int channels) {
  const int given = image.shape.channels;
  if (given == channels) return image;
  Image result = {{image.shape.height, image.shape.width, channels}};
  result.pixels.reserve(result.shape.bytes());
  for (size_t at = 0; at < image.pixels.size(); at += given) {
    const auto* const pixel = reinterpret_cast<const uint8_t*>(&image.pixels[at]);
    const int alpha = given % 2 == 0 ? pixel[given - 1] : 255;
    std::array<int, 3> rgb;
    for (int c = 0; c < 3; ++c) {
      rgb[c] = (pixel[given < 3 ? 0 : c] * alpha + 255 * (255 - alpha) + 127) / 255;
    }
    if (channels == 1) rgb[0] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
    for (int c = 0; c < channels; ++c) result.pixels += static_cast<char>(rgb[c]);
  }
  return result;
}

}  // namespace shoal
