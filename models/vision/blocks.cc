#include "models/vision/blocks.h"

#include <array>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal::vision {
namespace {

constexpr Backbone::Convolution kResNetStem = {.filters = 64, .kernel = 7, .stride = 2};

// Three convolutions, of which the middle one is 3x3 and has the stride.
struct Block {
  std::string name;  // Ends with a dot.
  int inner;
  int outputs;
  int stride;

  Backbone::Convolution spatial() const { return {inner, 3, stride}; }
  bool KeepsShapeOf(const ImageLayer& input) const {
    return stride == 1 && input.shape.channels == outputs;
  }
};

Block ResNetBlock(std::string name, int stage, int index) {
  return {std::move(name), 64 << stage, 256 << stage, stage > 0 && index == 0 ? 2 : 1};
}

Maps Bottleneck(const Block& block, Maps x, Backbone& net) {
  const std::string& name = block.name;
  Maps y = net.Convolve(name + "conv1", x, {block.inner});
  y = net.Normalize(name + "bn1", y, kRelu);
  y = net.Convolve(name + "conv2", y, block.spatial());
  y = net.Normalize(name + "bn2", y, kRelu);
  y = net.Convolve(name + "conv3", y, {block.outputs});
  if (!block.KeepsShapeOf(net[x])) {
    x = net.Convolve(name + "downsample.0", x, {block.outputs, 1, block.stride});
    x = net.Normalize(name + "downsample.1", x);
  }
  return net.Normalize(name + "bn3", y, kRelu, x);
}

Maps PreactivationBottleneck(const Block& block, Maps x, Backbone& net) {
  const std::string& name = block.name;
  const Maps activated = net.Normalize(name + "norm1", x, kRelu);
  Maps y = net.Convolve(name + "conv1", activated, {block.inner});
  y = net.Normalize(name + "norm2", y, kRelu);
  y = net.Convolve(name + "conv2", y, block.spatial());
  y = net.Normalize(name + "norm3", y, kRelu);
  if (!block.KeepsShapeOf(net[x])) {
    x = net.Convolve(name + "downsample.conv", activated, {block.outputs, 1, block.stride});
  }
  return net.Convolve(name + "conv3", y, {.filters = block.outputs, .residual = x});
}

// Adds a convolution and its clamped norm, which torchvision numbers 0 and 1 under `name`.
Maps ConvolveAndClamp(const std::string& name, Maps x, const Backbone::Convolution& convolution,
                      Backbone& net) {
  return net.Normalize(name + ".1", net.Convolve(name + ".0", x, convolution), kRelu6);
}

Maps InvertedResidual(const Block& block, Maps x, Backbone& net) {
  int part = 0;
  const auto next_name = [&] { return absl::StrCat(block.name, "conv.", part++); };
  Maps y = x;
  if (block.inner != net[x].shape.channels) {
    y = ConvolveAndClamp(next_name(), y, {block.inner}, net);
  }
  Backbone::Convolution depthwise = block.spatial();
  depthwise.depthwise = true;
  y = ConvolveAndClamp(next_name(), y, depthwise, net);
  y = net.Convolve(next_name(), y, {block.outputs});
  return net.Normalize(next_name(), y, {},
                       block.KeepsShapeOf(net[x]) ? std::optional(x) : std::nullopt);
}

}  // namespace

void AddResNet(const std::vector<int>& depths, Backbone& backbone) {
  Maps x = backbone.Convolve("conv1", Backbone::kPixels, kResNetStem);
  x = backbone.MaxPool(backbone.Normalize("bn1", x, kRelu), /*window=*/3, /*stride=*/2);
  for (int stage = 0; stage < std::ssize(depths); ++stage) {
    for (int i = 0; i < depths[stage]; ++i) {
      x = Bottleneck(ResNetBlock(absl::StrCat("layer", stage + 1, ".", i, "."), stage, i), x,
                     backbone);
    }
  }
}

void AddPreactivationResNet(const std::vector<int>& depths, Backbone& backbone) {
  Maps x = backbone.Convolve("stem.conv", Backbone::kPixels, kResNetStem);
  x = backbone.MaxPool(x, /*window=*/3, /*stride=*/2);
  for (int stage = 0; stage < std::ssize(depths); ++stage) {
    for (int i = 0; i < depths[stage]; ++i) {
      x = PreactivationBottleneck(
          ResNetBlock(absl::StrCat("stages.", stage, ".blocks.", i, "."), stage, i), x, backbone);
    }
  }
  backbone.Normalize("norm", x, kRelu);
}

void AddMobileNetV2(const std::vector<int>& depths, Backbone& backbone) {
  struct Stage {
    int expansion;
    int outputs;
    int stride;
  };
  constexpr std::array<Stage, 7> kStages = {
      {{1, 16, 1}, {6, 24, 2}, {6, 32, 2}, {6, 64, 2}, {6, 96, 1}, {6, 160, 2}, {6, 320, 1}}};
  int part = 0;
  const auto next_name = [&] { return absl::StrCat("features.", part++); };
  Maps x = ConvolveAndClamp(next_name(), Backbone::kPixels,
                            {.filters = 32, .kernel = 3, .stride = 2}, backbone);
  for (size_t stage = 0; stage < depths.size(); ++stage) {
    const auto [expansion, outputs, stride] = kStages.at(stage);
    for (int i = 0; i < depths[stage]; ++i) {
      x = InvertedResidual(
          {next_name() + ".", expansion * backbone[x].shape.channels, outputs, i == 0 ? stride : 1},
          x, backbone);
    }
  }
  ConvolveAndClamp(next_name(), x, {.filters = 1280}, backbone);
}

}  // namespace shoal::vision
