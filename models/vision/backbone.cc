#include "models/vision/backbone.h"

#include <utility>

namespace shoal::vision {

using Kind = ImageLayer::Kind;

Backbone::Backbone(ImageShape image, ParameterList& parameters) : parameters_(parameters) {
  Append({.kind = Kind::kPixels, .shape = image});
}

Maps Backbone::Convolve(const std::string& name, Maps input, const Convolution& convolution) {
  ImageLayer layer = {.kind = Kind::kConvolution,
                      .shape = {.channels = convolution.filters},
                      .input = input,
                      .residual = convolution.residual,
                      .window = convolution.kernel,
                      .stride = convolution.stride,
                      .depthwise = convolution.depthwise};
  const ConvolutionShape shape = ConvolutionOf(layer, 1);
  layer.shape = shape.output();
  layer.weight =
      AddTensor(name + ".weight",
                {shape.filters, shape.filter_channels(), shape.kernel, shape.kernel}, parameters_);
  return Append(std::move(layer));
}

Maps Backbone::Normalize(const std::string& name, Maps input, Clamp clamp,
                         std::optional<Maps> residual) {
  const ImageShape shape = layers_[input].shape;
  const AffinePlace affine = AddAffine(name, {shape.channels}, parameters_);
  return Append({.kind = Kind::kNorm,
                 .shape = shape,
                 .input = input,
                 .residual = residual,
                 .weight = affine.weight,
                 .name = name,
                 .clamp = clamp,
                 .bias = affine.bias});
}

Maps Backbone::MaxPool(Maps input, int window, int stride) {
  ImageLayer layer = {.kind = Kind::kMaxPool, .input = input, .window = window, .stride = stride};
  layer.shape = PoolOf(layer, 1).output();
  return Append(std::move(layer));
}

Maps Backbone::Append(ImageLayer layer) {
  layers_.push_back(std::move(layer));
  return last();
}

void Backbone::AddRunningStatistics() {
  statistics_.begin = parameters_.total_size();
  for (ImageLayer& layer : layers_) {
    if (layer.kind != Kind::kNorm) continue;
    for (const auto& [suffix, place] : {std::pair(".running_mean", &layer.running_mean),
                                        std::pair(".running_var", &layer.running_variance)}) {
      *place = AddTensor(layer.name + suffix, {layer.shape.channels}, parameters_);
      parameters_.SetUpdateRule(parameters_.tensors().size() - 1, UpdateRule::kMovingAverage);
    }
  }
  statistics_.end = parameters_.total_size();
}

ImageShape Backbone::ShapeOf(Maps maps, int count) const {
  ImageShape shape = layers_[maps].shape;
  shape.count = count;
  return shape;
}

ConvolutionShape Backbone::ConvolutionOf(const ImageLayer& layer, int count) const {
  return {ShapeOf(layer.input, count),
          layer.shape.channels,
          layer.window,
          layer.stride,
          layer.window / 2,
          layer.depthwise};
}

PoolShape Backbone::PoolOf(const ImageLayer& layer, int count) const {
  return {ShapeOf(layer.input, count), layer.window, layer.stride, layer.window / 2};
}

std::vector<bool> Backbone::NeedGradients() const {
  std::vector<bool> need(layers_.size());
  for (Maps maps = 1; maps <= last(); ++maps) {
    const ImageLayer& layer = layers_[maps];
    need[maps] = need[layer.input] || (layer.residual && need[*layer.residual]) ||
                 (layer.kind != Kind::kMaxPool && layer.weight.trains()) ||
                 (layer.kind == Kind::kNorm && layer.bias.trains());
  }
  return need;
}

double Backbone::TrainingFlops(int count) const {
  const std::vector<bool> need = NeedGradients();
  double flops = 0;
  for (const ImageLayer& layer : layers_) {
    if (layer.kind != Kind::kConvolution) continue;
    const int products = 1 + (layer.weight.trains() ? 1 : 0) + (need[layer.input] ? 1 : 0);
    flops += 2.0 * count * products *
             static_cast<double>(layer.shape.pixels() * layer.weight.range.size());
  }
  return flops;
}

}  // namespace shoal::vision
