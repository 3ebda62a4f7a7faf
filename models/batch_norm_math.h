// The part of batch norm that is done once for each channel, the same on every device. Everything
// is constexpr, which lets CUDA kernels call it.
#ifndef MODELS_BATCH_NORM_MATH_H_
#define MODELS_BATCH_NORM_MATH_H_

#include <cstdint>

#include "models/device.h"

namespace shoal {

// A variance is summed in one pass, from the distances to a guess at the mean, so that it does not
// cancel against a large mean. The guess is the mean of this many pixels.
inline constexpr int kGuessPixels = 16;

// The guess's pixels lie golden-ratio steps apart, so that they differ from image to image.
constexpr int64_t GuessPixel(int index, int64_t pixels) {
  return (2 * index + 1) * 20253 % 65536 * pixels / 65536;
}

// Finishes Device::BatchStatistics, given the sums over a channel's `pixels` of x - guess and of
// its square. On entry `statistics.mean` holds the guess.
constexpr void FinishStatistics(int channel, int64_t pixels, double sum, double squares,
                                MeanAndVariance<float> statistics, float share,
                                MeanAndVariance<float> sums) {
  const auto count = static_cast<double>(pixels);
  const double spread = squares - sum * sum / count;
  const double scatter = spread < 0 ? 0 : spread;
  const double mean = statistics.mean[channel] + sum / count;
  statistics.mean[channel] = static_cast<float>(mean);
  statistics.variance[channel] = static_cast<float>(scatter / count);
  if (sums.mean != nullptr) sums.mean[channel] += static_cast<float>(share * mean);
  if (sums.variance == nullptr || pixels == 1) return;
  sums.variance[channel] += static_cast<float>(share * scatter / (count - 1));
}

// d_x = (g - offset - (x - mean) * slope) * weight / deviation, where g is the gradient inside the
// clamp.
struct NormGradientTerms {
  float offset;
  float slope;
};

// Computes the terms from a channel's sums of g and of g * (x - mean). Adds to `d_layer` too.
constexpr NormGradientTerms FinishNormGradient(const BatchNorm& norm, int channel,
                                               double inverse_deviation, double sum,
                                               double products, AffineGradient d_layer) {
  if (d_layer.bias != nullptr) d_layer.bias[channel] += static_cast<float>(sum);
  if (d_layer.weight != nullptr) {
    d_layer.weight[channel] += static_cast<float>(products * inverse_deviation);
  }
  if (!norm.statistics_are_of_x) return {0, 0};
  const auto count = static_cast<double>(norm.shape.pixels());
  return {static_cast<float>(sum / count),
          static_cast<float>(products * inverse_deviation * inverse_deviation / count)};
}

}  // namespace shoal

#endif  // MODELS_BATCH_NORM_MATH_H_
