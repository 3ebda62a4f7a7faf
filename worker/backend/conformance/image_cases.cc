#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "worker/backend/conformance/case_inputs.h"
#include "worker/backend/conformance/cases.h"

namespace shoal {
namespace {

std::string Describe(ImageShape shape) {
  return absl::StrFormat("%dx%dx%dx%d", shape.count, shape.height, shape.width, shape.channels);
}

// Whole multiples of `unit`, within `scale` of `middle`.
std::vector<float> Steps(Trial& trial, int64_t count, float middle, float scale, float unit) {
  std::vector<float> values = trial.Random(count, scale / unit);
  for (float& value : values) value = middle + std::floor(value) * unit;
  return values;
}

}  // namespace

Case PixelsCase(ImageShape shape) {
  const auto run = [=](Trial& trial) {
    const int32_t* words =
        trial.Indices(Scattered(static_cast<int>(shape.elements() + 3) / 4, INT32_MAX));
    const Values y = trial.Output("y of ScalePixels", shape.elements());
    trial.Run([&](Device& device) {
      device.ScalePixels(shape, reinterpret_cast<const uint8_t*>(words),
                         {{0.1F, 0.2F, 0.3F, 0.4F}, {0.5F, 0.6F, 0.7F, 0.8F}}, y);
    });
  };
  return {absl::StrCat("scaling pixels of ", Describe(shape)), run};
}

Case ConvolutionCase(ConvolutionShape shape) {
  const auto run = [=](Trial& trial) {
    const int64_t inputs = shape.input.elements();
    const int64_t outputs = shape.output().elements();
    const ConstValues x = trial.Input(inputs);
    const Affine layer = {trial.FloatInput(shape.weights()), trial.FloatInput(shape.filters)};
    const ConstValues d_y = trial.Input(outputs);
    const Values y = trial.Output("y of ConvolutionForward", outputs);
    const Values unbiased = trial.Output("y of ConvolutionForward, with no bias", outputs);
    const Values d_x = trial.Output("d_x of ConvolutionBackwardInput", inputs);
    const Values added = trial.InOut("d_x of ConvolutionBackwardInput, adding", inputs);
    const AffineGradient d_layer = {
        trial.FloatInOut("d_weight of ConvolutionBackwardWeights", shape.weights()),
        trial.FloatInOut("d_bias of ConvolutionBackwardWeights", shape.filters)};
    trial.Run([&](Device& device) {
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
  const auto run = [=](Trial& trial) {
    const int64_t count = shape.elements();
    const int channels = shape.channels;
    // The mean of the squares would lose three digits of these variances.
    const ConstValues x = trial.Input(Steps(trial, count, 24, 2, 0.125F));
    const MeanAndVariance<float> own = {trial.FloatOutput("mean of BatchStatistics", channels),
                                        trial.FloatOutput("variance of BatchStatistics", channels)};
    const MeanAndVariance<float> sums = {
        trial.FloatInOut("sum of means of BatchStatistics", channels),
        trial.FloatInOut("sum of variances of BatchStatistics", channels)};
    trial.Run([&](Device& device) {
      device.BatchStatistics(shape, x, own, 0.25F, sums);
      device.BatchStatistics(shape, x, own, 0.25F, {});
    });
    // With these, values lie near odd multiples of 1/32, so no rounding moves one across a clamp.
    const MeanAndVariance<const float> given = {
        trial.FloatInput(Steps(trial, channels, 24, 1, 0.125F)),
        trial.FloatInput(std::vector<float>(channels, 4))};
    const Affine layer = {trial.FloatInput(Steps(trial, channels, 0, 8, 1)),
                          trial.FloatInput(Steps(trial, channels, 1.0F / 32, 3, 0.125F))};
    const ConstValues residual =
        with_residual ? trial.Input(Steps(trial, count, 0, 2, 0.125F)) : ConstValues();
    for (const bool statistics_are_of_x : {true, false}) {
      const BatchNorm norm = {shape, x, given, statistics_are_of_x, layer, clamp};
      const Values y = trial.Output("y of BatchNormForward", count);
      const ConstValues clamped = with_residual && clamp != Clamp() ? y : Values();
      const Values gradient = trial.InOut("gradient of BatchNormBackward", count);
      const Values d_x = with_residual ? trial.Output("d_x of BatchNormBackward", count) : gradient;
      const AffineGradient d_layer = {trial.FloatInOut("d_weight of BatchNormBackward", channels),
                                      trial.FloatInOut("d_bias of BatchNormBackward", channels)};
      trial.Run([&](Device& device) {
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
  const auto run = [=](Trial& trial) {
    const ImageShape input = shape.input;
    const int64_t outputs = shape.output().elements();
    const int64_t means = int64_t{input.count} * input.channels;
    const ConstValues x = trial.Input(Steps(trial, input.elements(), 0, 3, 1));
    const ConstValues d_y = trial.Input(outputs);
    const Values y = trial.Output("y of MaxPoolForward", outputs);
    const Values d_x = trial.Output("d_x of MaxPoolBackward", input.elements());
    const Values mean = trial.Output("y of AveragePoolForward", means);
    const Values spread = trial.Output("d_x of AveragePoolBackward", input.elements());
    trial.Run([&](Device& device) {
      device.MaxPoolForward(shape, x, y);
      device.MaxPoolBackward(shape, x, d_y, d_x);
      device.AveragePoolForward(input, x, mean);
      device.AveragePoolBackward(input, d_y, spread);
    });
  };
  return {absl::StrCat("pooling of ", Describe(shape.input), " in windows of ", shape.window), run};
}

}  // namespace shoal
