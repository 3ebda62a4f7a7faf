#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "worker/backend/conformance/case_inputs.h"
#include "worker/backend/conformance/cases.h"

namespace shoal::conformance {
namespace {

std::string Describe(ImageShape shape) {
  return absl::StrFormat("%dx%dx%dx%d", shape.count, shape.height, shape.width, shape.channels);
}

// Returns whole multiples of `unit`, within `scale` of `middle`.
std::vector<float> Steps(Fixture& fixture, int64_t count, float middle, float scale, float unit) {
  std::vector<float> values = fixture.Random(count, scale / unit);
  for (float& value : values) value = middle + std::floor(value) * unit;
  return values;
}

}  // namespace

Case PixelsCase(ImageShape shape) {
  const auto run = [=](Fixture& fixture) {
    const int32_t* words =
        fixture.Indices(Scattered(static_cast<int>(shape.elements() + 3) / 4, INT32_MAX));
    const Values y = fixture.Output("y of ScalePixels", shape.elements());
    fixture.Run([&](Device& device) {
      device.ScalePixels(shape, reinterpret_cast<const uint8_t*>(words),
                         {{0.1F, 0.2F, 0.3F, 0.4F}, {0.5F, 0.6F, 0.7F, 0.8F}}, y);
    });
  };
  return {absl::StrCat("scaling pixels of ", Describe(shape)), run};
}

Case ConvolutionCase(ConvolutionShape shape) {
  const auto run = [=](Fixture& fixture) {
    const int64_t inputs = shape.input.elements();
    const int64_t outputs = shape.output().elements();
    const ConstValues x = fixture.Input(inputs);
    const Affine layer = {fixture.FloatInput(shape.weights()), fixture.FloatInput(shape.filters)};
    const ConstValues d_y = fixture.Input(outputs);
    const Values y = fixture.Output("y of ConvolutionForward", outputs);
    const Values unbiased = fixture.Output("y of ConvolutionForward, with no bias", outputs);
    const Values d_x = fixture.Output("d_x of ConvolutionBackwardInput", inputs);
    const Values added = fixture.InOut("d_x of ConvolutionBackwardInput, adding", inputs);
    const AffineGradient d_layer = {
        fixture.FloatInOut("d_weight of ConvolutionBackwardWeights", shape.weights()),
        fixture.FloatInOut("d_bias of ConvolutionBackwardWeights", shape.filters)};
    fixture.Run([&](Device& device) {
      device.ConvolutionForward(shape, x, layer, y);
      device.ConvolutionForward(shape, x, {layer.weight, nullptr}, unbiased);
      device.ConvolutionBackwardInput(shape, d_y, layer.weight, WriteMode::kSet, d_x);
      device.ConvolutionBackwardInput(shape, d_y, layer.weight, WriteMode::kAdd, added);
      ForEachPart(d_layer, [&](AffineGradient part) {
        device.ConvolutionBackwardWeights(shape, x, d_y, part);
      });
    });
  };
  return {absl::StrFormat("%sconvolution of %s by %d filters of side %d, stride %d",
                          shape.depthwise ? "depthwise " : "", Describe(shape.input), shape.filters,
                          shape.kernel, shape.stride),
          run};
}

Case BatchNormCase(ImageShape shape, Clamp clamp, bool with_residual) {
  const auto run = [=](Fixture& fixture) {
    const int64_t count = shape.elements();
    const int channels = shape.channels;
    // The mean of the squares would lose three digits of these variances.
    const ConstValues x = fixture.Input(Steps(fixture, count, 24, 2, 0.125F));
    const MeanAndVariance<float> own = {
        fixture.FloatOutput("mean of BatchStatistics", channels),
        fixture.FloatOutput("variance of BatchStatistics", channels)};
    const MeanAndVariance<float> sums = {
        fixture.FloatInOut("sum of means of BatchStatistics", channels),
        fixture.FloatInOut("sum of variances of BatchStatistics", channels)};
    fixture.Run([&](Device& device) {
      device.BatchStatistics(shape, x, own, 0.25F, sums);
      device.BatchStatistics(shape, x, own, 0.25F, {});
    });
    // These statistics put values near odd multiples of 1/32, so no rounding crosses a clamp.
    const MeanAndVariance<const float> given = {
        fixture.FloatInput(Steps(fixture, channels, 24, 1, 0.125F)),
        fixture.FloatInput(std::vector<float>(channels, 4))};
    const Affine layer = {fixture.FloatInput(Steps(fixture, channels, 0, 8, 1)),
                          fixture.FloatInput(Steps(fixture, channels, 1.0F / 32, 3, 0.125F))};
    const ConstValues residual =
        with_residual ? fixture.Input(Steps(fixture, count, 0, 2, 0.125F)) : ConstValues();
    for (const bool statistics_are_of_x : {true, false}) {
      const BatchNorm norm = {shape, x, given, statistics_are_of_x, layer, clamp};
      const Values y = fixture.Output("y of BatchNormForward", count);
      const ConstValues clamped = with_residual && clamp != Clamp() ? y : Values();
      const Values gradient = fixture.InOut("gradient of BatchNormBackward", count);
      const Values d_x =
          with_residual ? fixture.Output("d_x of BatchNormBackward", count) : gradient;
      const AffineGradient d_layer = {fixture.FloatInOut("d_weight of BatchNormBackward", channels),
                                      fixture.FloatInOut("d_bias of BatchNormBackward", channels)};
      fixture.Run([&](Device& device) {
        device.BatchNormForward(norm, residual, y);
        ForEachPart(d_layer, [&](AffineGradient part) {
          device.BatchNormBackward(norm, clamped, gradient, nullptr, part);
        });
        device.BatchNormBackward(norm, clamped, gradient, d_x, {});
      });
    }
  };
  return {absl::StrFormat("batch norm of %s from %g to %g%s", Describe(shape), clamp.low,
                          clamp.high, with_residual ? ", with a residual" : ""),
          run};
}

Case PoolingCase(PoolShape shape) {
  const auto run = [=](Fixture& fixture) {
    const ImageShape input = shape.input;
    const int64_t outputs = shape.output().elements();
    const int64_t means = int64_t{input.count} * input.channels;
    const ConstValues x = fixture.Input(Steps(fixture, input.elements(), 0, 3, 1));
    const ConstValues d_y = fixture.Input(outputs);
    const Values y = fixture.Output("y of MaxPoolForward", outputs);
    const Values d_x = fixture.Output("d_x of MaxPoolBackward", input.elements());
    const Values mean = fixture.Output("y of AveragePoolForward", means);
    const Values spread = fixture.Output("d_x of AveragePoolBackward", input.elements());
    fixture.Run([&](Device& device) {
      device.MaxPoolForward(shape, x, y);
      device.MaxPoolBackward(shape, x, d_y, d_x);
      device.AveragePoolForward(input, x, mean);
      device.AveragePoolBackward(input, d_y, spread);
    });
  };
  return {absl::StrCat("pooling of ", Describe(shape.input), " in windows of ", shape.window), run};
}

}  // namespace shoal::conformance
