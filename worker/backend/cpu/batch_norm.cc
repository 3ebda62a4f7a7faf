// Each pass runs through the pixels in the order of memory, whose speed limits it.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "common/base/status_macros.h"
#include "models/batch_norm_math.h"
#include "worker/backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/batch_norm.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Headers that are read once for each target must follow foreach_target.h.
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

// Sums are made over slices that follow from the shape alone, so no bit depends on the threads.
constexpr int64_t kMaxSlices = 64;
// How many pixels are summed in registers, and how many in fp32.
constexpr int64_t kPixelsAtOnce = 4;
constexpr int64_t kPixelsInFloats = 256;

// A call's arrays, each with a number for each channel.
struct Channels {
  static absl::StatusOr<Channels> In(Scratch& scratch, ImageShape shape) {
    const int64_t slices = std::clamp<int64_t>(shape.pixels() / 64, 1, kMaxSlices);
    const int64_t stride = (shape.channels + 15) / 16 * 16;  // Whole cache lines.
    ASSIGN_OR_RETURN(std::byte* const memory,
                     scratch.Reserve(stride * (2 * slices * (sizeof(double) + sizeof(float)) +
                                               3 * sizeof(float))));
    auto* const totals = reinterpret_cast<double*>(memory);
    auto* const floats = reinterpret_cast<float*>(totals + 2 * slices * stride);
    return Channels{slices,
                    floats,
                    floats + stride,
                    floats + 2 * stride,
                    {floats + 3 * stride, stride},
                    {totals, stride}};
  }

  int64_t slices;
  float* scale;
  float* offset;  // See NormGradientTerms.
  float* slope;
  Rows<float> partials;  // Two rows for each slice, as are the totals.
  Rows<double> totals;
};

// Calls add(a pixel's first element, a vector of its channels, sum, sum) once for each, and leaves
// the two sums of each channel in the first two rows of `channels.totals`.
template <typename Add>
void SumOverPixels(Threads threads, ImageShape shape, const Channels& channels, const Add& add) {
  const int width = shape.channels;
  const auto sum_run = [&](int64_t begin, int64_t end, Rows<float> partials) HWY_ATTR {
    const Add own = add;  // No store can change a copy, so its members stay in registers.
    std::fill(partials[0], partials[2], 0.0F);
    for (int64_t first = begin; first < end; first += kPixelsAtOnce) {
      const int64_t last = std::min(first + kPixelsAtOnce, end);
      ForEachVector(0, width, [&](auto at) HWY_ATTR {
        Vector a = at.Load(partials[0]);
        Vector b = at.Load(partials[1]);
        for (int64_t pixel = first; pixel < last; ++pixel) own(pixel * width, at, a, b);
        const WholeVector padded = {at.index};
        padded.Store(a, partials[0]);
        padded.Store(b, partials[1]);
      });
    }
  };
  threads.Split(channels.slices, 1, shape.elements(), [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t slice = first; slice < last; ++slice) {
      const Rows<double> totals = channels.totals.From(2 * slice);
      const Rows<float> partials = channels.partials.From(2 * slice);
      std::fill(totals[0], totals[2], 0.0);
      const int64_t end = shape.pixels() * (slice + 1) / channels.slices;
      for (int64_t begin = shape.pixels() * slice / channels.slices; begin < end;
           begin += kPixelsInFloats) {
        sum_run(begin, std::min(begin + kPixelsInFloats, end), partials);
        for (int64_t i = 0; i < 2 * totals.stride; ++i) totals.data[i] += partials.data[i];
      }
    }
  });
  const Rows<double> totals = channels.totals;
  for (int64_t slice = 1; slice < channels.slices; ++slice) {
    for (int64_t i = 0; i < 2 * totals.stride; ++i) totals.data[i] += totals[2 * slice][i];
  }
}

// Calls body(a pixel's first element, a vector of its channels) once for each.
template <typename Body>
void ForEachPixel(Threads threads, ImageShape shape, const Body& body) {
  threads.Split(shape.pixels(), 1, shape.elements(), [&](int64_t begin, int64_t end) HWY_ATTR {
    const Body own = body;
    const int width = shape.channels;
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      ForEachVector(0, width, [&](auto at) HWY_ATTR { own(pixel * width, at); });
    }
  });
}

float InverseDeviation(const BatchNorm& norm, int channel) {
  return 1 / std::sqrt(norm.statistics.variance[channel] + BatchNorm::kEpsilon);
}

absl::StatusOr<Channels> ChannelsWithScale(Scratch& scratch, const BatchNorm& norm) {
  ASSIGN_OR_RETURN(const Channels channels, Channels::In(scratch, norm.shape));
  for (int c = 0; c < norm.shape.channels; ++c) {
    channels.scale[c] = norm.layer.weight[c] * InverseDeviation(norm, c);
  }
  return channels;
}

// What both passes compute from x, with the same bits.
struct Normalizer {
  const float* x;
  const float* mean;
  const float* scale;
  const float* bias;
  Clamp clamp;

  template <typename At>
  HWY_INLINE Vector Centered(int64_t pixel, At at) const {
    return hn::Sub(at.Load(x + pixel), at.Load(mean));
  }
  template <typename At>
  HWY_INLINE Vector Scaled(Vector centered, At at) const {
    return hn::MulAdd(centered, at.Load(scale), at.Load(bias));
  }
  // Unlike Min and Max, this keeps a NaN.
  HWY_INLINE Vector Clamped(Vector value) const {
    value = hn::IfThenElse(hn::Lt(value, Splat(clamp.low)), Splat(clamp.low), value);
    return hn::IfThenElse(hn::Gt(value, Splat(clamp.high)), Splat(clamp.high), value);
  }
  HWY_INLINE Vector Passed(Vector gradient, Vector value) const {
    return hn::IfThenZeroElse(
        hn::Or(hn::Le(value, Splat(clamp.low)), hn::Ge(value, Splat(clamp.high))), gradient);
  }
};

Normalizer NormalizerOf(const BatchNorm& norm, const Channels& channels) {
  return {norm.x.floats(), norm.statistics.mean, channels.scale, norm.layer.bias, norm.clamp};
}

absl::Status BatchStatisticsKernel(Threads threads, Scratch& scratch, ImageShape shape,
                                   const float* x, MeanAndVariance<float> statistics, float share,
                                   MeanAndVariance<float> sums) {
  ASSIGN_OR_RETURN(const Channels channels, Channels::In(scratch, shape));
  float* const guess = statistics.mean;
  ForEachVector(0, shape.channels, [&](auto at) HWY_ATTR {
    Vector sum = Splat(0);
    for (int i = 0; i < kGuessPixels; ++i) {
      sum = hn::Add(sum, at.Load(x + GuessPixel(i, shape.pixels()) * shape.channels));
    }
    at.Store(hn::Div(sum, Splat(kGuessPixels)), guess);
  });
  SumOverPixels(threads, shape, channels,
                [=](int64_t pixel, auto at, Vector& sum, Vector& squares) HWY_ATTR {
                  const Vector distance = hn::Sub(at.Load(x + pixel), at.Load(guess));
                  sum = hn::Add(sum, distance);
                  squares = hn::MulAdd(distance, distance, squares);
                });
  for (int c = 0; c < shape.channels; ++c) {
    FinishStatistics(c, shape.pixels(), channels.totals[0][c], channels.totals[1][c], statistics,
                     share, sums);
  }
  return absl::OkStatus();
}

absl::Status BatchNormForwardKernel(Threads threads, Scratch& scratch, const BatchNorm& norm,
                                    const float* residual, float* y) {
  ASSIGN_OR_RETURN(const Channels channels, ChannelsWithScale(scratch, norm));
  const Normalizer n = NormalizerOf(norm, channels);
  ForEachPixel(threads, norm.shape, [=](int64_t pixel, auto at) HWY_ATTR {
    Vector value = n.Scaled(n.Centered(pixel, at), at);
    if (residual != nullptr) value = hn::Add(value, at.Load(residual + pixel));
    at.Store(n.Clamped(value), y + pixel);
  });
  return absl::OkStatus();
}

absl::Status BatchNormBackwardKernel(Threads threads, Scratch& scratch, const BatchNorm& norm,
                                     const float* y, float* gradient, float* d_x,
                                     AffineGradient d_layer) {
  ASSIGN_OR_RETURN(const Channels channels, ChannelsWithScale(scratch, norm));
  const Normalizer n = NormalizerOf(norm, channels);
  SumOverPixels(threads, norm.shape, channels,
                [=](int64_t pixel, auto at, Vector& sum, Vector& products) HWY_ATTR {
                  const Vector centered = n.Centered(pixel, at);
                  const Vector passed =
                      n.Passed(at.Load(gradient + pixel),
                               y == nullptr ? n.Scaled(centered, at) : at.Load(y + pixel));
                  if (y != nullptr) at.Store(passed, gradient + pixel);
                  sum = hn::Add(sum, passed);
                  products = hn::MulAdd(passed, centered, products);
                });
  for (int c = 0; c < norm.shape.channels; ++c) {
    const NormGradientTerms terms = FinishNormGradient(
        norm, c, InverseDeviation(norm, c), channels.totals[0][c], channels.totals[1][c], d_layer);
    channels.offset[c] = terms.offset;
    channels.slope[c] = terms.slope;
  }
  if (d_x == nullptr) return absl::OkStatus();
  ForEachPixel(threads, norm.shape,
               [=, offset = channels.offset, slope = channels.slope](int64_t pixel, auto at)
                   HWY_ATTR {
                     const Vector centered = n.Centered(pixel, at);
                     Vector passed = at.Load(gradient + pixel);
                     if (y == nullptr) passed = n.Passed(passed, n.Scaled(centered, at));
                     const Vector rest =
                         hn::NegMulAdd(centered, at.Load(slope), hn::Sub(passed, at.Load(offset)));
                     at.Store(hn::Mul(rest, at.Load(n.scale)), d_x + pixel);
                   });
  return absl::OkStatus();
}

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {

SHOAL_DISPATCH(BatchStatistics);
SHOAL_DISPATCH(BatchNormForward);
SHOAL_DISPATCH(BatchNormBackward);

}  // namespace shoal::cpu
#endif  // HWY_ONCE
