#include "models/vision/backbone_pass.h"

#include <algorithm>
#include <utility>

namespace shoal::vision {
namespace {

using Kind = ImageLayer::Kind;

// A layer that clamps a sum with a residual cannot tell from its input where it clamped.
bool ClampsASum(const ImageLayer& layer) { return layer.residual && layer.clamp != Clamp(); }

}  // namespace

int64_t BackbonePass::ElementsPerImage(const Backbone& backbone, bool recompute) {
  int64_t elements = 0;
  for (const bool trains : {false, true}) {
    BackbonePass rehearsal(backbone, nullptr, trains, recompute);
    rehearsal.Forward();
    if (rehearsal.has_backward()) {
      rehearsal.output_gradient();
      rehearsal.Backward();
    }
    elements = std::max(elements, rehearsal.heap_.peak());
  }
  return elements;
}

BackbonePass::BackbonePass(const Backbone& backbone, const Pass& pass, int images, Memory memory)
    : BackbonePass(backbone, &pass, pass.trains(), pass.storage.recompute) {
  images_ = images;
  memory_ = memory;
}

BackbonePass::BackbonePass(const Backbone& backbone, const Pass* pass, bool trains, bool recompute)
    : backbone_(backbone), pass_(pass), recompute_(recompute), states_(backbone.layers().size()) {
  const std::vector<bool> need = backbone.NeedGradients();
  for (Maps maps = 1; maps <= backbone.last(); ++maps) {
    const ImageLayer& layer = backbone[maps];
    states_[layer.input].last_reader = maps;
    if (layer.residual) states_[*layer.residual].last_reader = maps;
    if (!trains || !need[maps]) continue;
    states_[maps].needs_gradient = true;
    states_[maps].read_again = ClampsASum(layer);
    if (layer.kind != Kind::kConvolution || layer.weight.trains()) {
      states_[layer.input].read_again = true;
    }
  }
  states_[Backbone::kPixels].values = AllocateMaps(Backbone::kPixels);
}

void BackbonePass::Free(std::optional<int64_t>& place) {
  if (place) heap_.Free(*place);
  place.reset();
}

Values BackbonePass::At(std::optional<int64_t> place) const {
  return place && pass_ != nullptr ? memory_.maps + *place * images_ : Values();
}

bool BackbonePass::Keeps(Maps maps) const {
  const ImageLayer& layer = backbone_[maps];
  const bool can_restore =
      layer.kind == Kind::kNorm && !layer.residual && states_[maps].needs_gradient;
  return states_[maps].read_again && !(recompute_ && can_restore);
}

ConstValues BackbonePass::Forward() {
  for (Maps maps = 1; maps <= backbone_.last(); ++maps) {
    const ImageLayer& layer = backbone_[maps];
    if (pass_ != nullptr && layer.kind == Kind::kNorm && MovesStatistics(layer)) {
      TakeStatistics(layer);
    }
    Compute(maps);
    for (const Maps read : {layer.input, layer.residual.value_or(layer.input)}) {
      if (states_[read].last_reader == maps && !Keeps(read)) Free(states_[read].values);
    }
  }
  return ValuesOf(backbone_.last());
}

void BackbonePass::Compute(Maps maps) {
  states_[maps].values = AllocateMaps(maps);
  if (pass_ == nullptr) return;
  Device& device = *pass_->device;
  const ImageLayer& layer = backbone_[maps];
  const ConstValues x = ValuesOf(layer.input);
  const ConstValues residual = layer.residual ? ValuesOf(*layer.residual) : Values();
  const Values y = ValuesOf(maps);
  if (layer.kind == Kind::kNorm) return device.BatchNormForward(NormOf(layer), residual, y);
  if (layer.kind == Kind::kMaxPool) {
    return device.MaxPoolForward(backbone_.PoolOf(layer, images_), x, y);
  }
  device.ConvolutionForward(backbone_.ConvolutionOf(layer, images_), x,
                            {layer.weight.In(*pass_), nullptr}, y);
  if (residual) device.Add(images_ * layer.shape.elements(), residual, y);
}

bool BackbonePass::MovesStatistics(const ImageLayer& norm) const {
  return pass_->trains() && (norm.running_mean.trains() || norm.running_variance.trains());
}

// A single value has no variance.
bool BackbonePass::UsesOwnStatistics(const ImageLayer& norm) const {
  return MovesStatistics(norm) && images_ * norm.shape.pixels() > 1;
}

void BackbonePass::TakeStatistics(const ImageLayer& norm) {
  Device& device = *pass_->device;
  const float share = pass_->share_of_step * pass_->loss_scale;
  const MeanAndVariance<float> own = OwnStatistics(norm);
  if (UsesOwnStatistics(norm)) {
    return device.BatchStatistics(
        backbone_.ShapeOf(norm.input, images_), ValuesOf(norm.input), own, share,
        {norm.running_mean.GradientIn(*pass_), norm.running_variance.GradientIn(*pass_)});
  }
  // This batch adds its share of the old values, which leaves the running statistics unmoved.
  for (const TensorPlace& running : {norm.running_mean, norm.running_variance}) {
    if (!running.trains()) continue;
    device.Convert(norm.shape.channels, running.In(*pass_), own.mean);
    device.Scale(norm.shape.channels, share, own.mean);
    device.Add(norm.shape.channels, own.mean, running.GradientIn(*pass_));
  }
}

MeanAndVariance<float> BackbonePass::OwnStatistics(const ImageLayer& norm) const {
  const int64_t first = backbone_.statistics().begin;
  return {memory_.statistics + (norm.running_mean.range.begin - first),
          memory_.statistics + (norm.running_variance.range.begin - first)};
}

BatchNorm BackbonePass::NormOf(const ImageLayer& norm) const {
  BatchNorm call = {.shape = backbone_.ShapeOf(norm.input, images_),
                    .x = ValuesOf(norm.input),
                    .statistics_are_of_x = UsesOwnStatistics(norm),
                    .layer = {norm.weight.In(*pass_), norm.bias.In(*pass_)},
                    .clamp = norm.clamp};
  if (call.statistics_are_of_x) {
    const auto [mean, variance] = OwnStatistics(norm);
    call.statistics = {mean, variance};
  } else {
    call.statistics = {norm.running_mean.In(*pass_), norm.running_variance.In(*pass_)};
  }
  return call;
}

Values BackbonePass::output_gradient() {
  State& output = states_.back();
  if (!output.gradient) output.gradient = AllocateMaps(backbone_.last());
  return At(output.gradient);
}

void BackbonePass::Backward() {
  for (Maps maps = backbone_.last(); maps > Backbone::kPixels; --maps) {
    const ImageLayer& layer = backbone_[maps];
    State& state = states_[maps];
    if (!state.needs_gradient) continue;
    if (!ClampsASum(layer)) Free(state.values);
    if (layer.kind == Kind::kConvolution) ConvolutionBackward(maps);
    if (layer.kind == Kind::kNorm) NormBackward(maps);
    if (layer.kind == Kind::kMaxPool) MaxPoolBackward(maps);
    if (layer.residual) AddToGradient(*layer.residual, state.gradient);
    Free(state.gradient);
    Free(state.values);
    if (pass_ != nullptr && layer.kind == Kind::kConvolution) layer.weight.ReleaseFromHere(*pass_);
  }
}

void BackbonePass::ConvolutionBackward(Maps maps) {
  const ImageLayer& layer = backbone_[maps];
  const ConvolutionShape shape = backbone_.ConvolutionOf(layer, images_);
  const ConstValues d_y = At(states_[maps].gradient);
  if (layer.weight.trains()) {
    Restore(layer.input);
    if (pass_ != nullptr) {
      pass_->device->ConvolutionBackwardWeights(shape, ValuesOf(layer.input), d_y,
                                                {layer.weight.GradientIn(*pass_), nullptr});
    }
  }
  State& input = states_[layer.input];
  if (!input.needs_gradient) return;
  const WriteMode mode = input.gradient ? WriteMode::kAdd : WriteMode::kSet;
  if (!input.gradient) input.gradient = AllocateMaps(layer.input);
  if (pass_ == nullptr) return;
  pass_->device->ConvolutionBackwardInput(shape, d_y, layer.weight.In(*pass_), mode,
                                          At(input.gradient));
}

void BackbonePass::NormBackward(Maps maps) {
  const ImageLayer& layer = backbone_[maps];
  State& state = states_[maps];
  const Values gradient = At(state.gradient);
  Restore(layer.input);
  std::optional<int64_t> d_x;
  if (states_[layer.input].needs_gradient) {
    d_x = layer.residual ? AllocateMaps(layer.input) : std::exchange(state.gradient, std::nullopt);
  }
  if (pass_ != nullptr) {
    pass_->device->BatchNormBackward(
        NormOf(layer), ValuesOf(maps), gradient, At(d_x),
        {layer.weight.GradientIn(*pass_), layer.bias.GradientIn(*pass_)});
  }
  AddToGradient(layer.input, d_x);
}

void BackbonePass::MaxPoolBackward(Maps maps) {
  const ImageLayer& layer = backbone_[maps];
  Restore(layer.input);
  std::optional<int64_t> d_x = AllocateMaps(layer.input);
  if (pass_ != nullptr) {
    pass_->device->MaxPoolBackward(backbone_.PoolOf(layer, images_), ValuesOf(layer.input),
                                   At(states_[maps].gradient), At(d_x));
  }
  AddToGradient(layer.input, d_x);
}

void BackbonePass::Restore(Maps maps) {
  if (!states_[maps].values) Compute(maps);
}

void BackbonePass::AddToGradient(Maps maps, std::optional<int64_t>& part) {
  State& state = states_[maps];
  if (state.needs_gradient && !state.gradient) {
    std::swap(state.gradient, part);
  } else if (state.needs_gradient && pass_ != nullptr) {
    pass_->device->Add(images_ * backbone_[maps].shape.elements(), At(part), At(state.gradient));
  }
  Free(part);
}

}  // namespace shoal::vision
