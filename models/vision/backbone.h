#ifndef MODELS_VISION_BACKBONE_H_
#define MODELS_VISION_BACKBONE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/tensors/parameters.h"
#include "models/device.h"
#include "models/layers.h"

namespace shoal::vision {

// Names a batch of feature maps by the place, in its Backbone, of the layer that gives it.
using Maps = int;

struct ImageLayer {
  enum class Kind { kPixels, kConvolution, kNorm, kMaxPool };

  Kind kind;
  ImageShape shape;  // The shape of the layer's output for one image.
  Maps input = 0;
  std::optional<Maps> residual;  // Is added to the output, before any clamp.

  int window = 1;  // The side of a convolution's or a pooling's window: odd, and padded by half.
  int stride = 1;
  bool depthwise = false;
  TensorPlace weight;

  // Only a norm has the fields below.
  std::string name;
  Clamp clamp;
  TensorPlace bias;
  TensorPlace running_mean;
  TensorPlace running_variance;
};

// The layers between a network's pixels and its head, each after those that it reads.
class Backbone {
 public:
  static constexpr Maps kPixels = 0;

  struct Convolution {
    int filters;
    int kernel = 1;
    int stride = 1;
    bool depthwise = false;
    std::optional<Maps> residual;
  };

  // Adds its tensors to `parameters`, which must outlive it.
  Backbone(ImageShape image, ParameterList& parameters);

  // Each of these three methods appends a layer. A convolution has no bias. A layer that takes a
  // residual must be the last to read that.
  Maps Convolve(const std::string& name, Maps input, const Convolution& convolution);
  Maps Normalize(const std::string& name, Maps input, Clamp clamp = {},
                 std::optional<Maps> residual = std::nullopt);
  Maps MaxPool(Maps input, int window, int stride);

  // Call once, after the model's last weight has been added. Lying together, the running statistics
  // take few chunks; and lying last, they leave with the first of the gradient.
  void AddRunningStatistics();

  const std::vector<ImageLayer>& layers() const { return layers_; }
  const ImageLayer& operator[](Maps maps) const { return layers_[maps]; }
  Maps last() const { return static_cast<Maps>(layers_.size()) - 1; }
  // Where the running statistics lie in the flat space.
  FlatRange statistics() const { return statistics_; }

  ImageShape ShapeOf(Maps maps, int count) const;
  ConvolutionShape ConvolutionOf(const ImageLayer& layer, int count) const;
  PoolShape PoolOf(const ImageLayer& layer, int count) const;

  // Returns for each layer whether it or one that it depends on has a weight that trains.
  std::vector<bool> NeedGradients() const;

  // As Model::TrainingFlops.
  double TrainingFlops(int count) const;

 private:
  Maps Append(ImageLayer layer);

  ParameterList& parameters_;
  std::vector<ImageLayer> layers_;
  FlatRange statistics_;
};

}  // namespace shoal::vision

#endif  // MODELS_VISION_BACKBONE_H_
