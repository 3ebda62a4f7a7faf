#ifndef MODELS_VISION_BACKBONE_PASS_H_
#define MODELS_VISION_BACKBONE_PASS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "models/model.h"
#include "models/vision/backbone.h"
#include "models/vision/map_heap.h"

namespace shoal::vision {

// One pass of a micro-batch through a backbone: Forward, and then Backward if it trains.
//
// Feature maps and their gradients are most of a job's memory, so each is allocated only from its
// first use to its last. Memory is counted for one image and multiplied by their number, and a dry
// run with no device finds how much is needed.
class BackbonePass {
 public:
  struct Memory {
    Values maps;        // [images, ElementsPerImage]
    float* statistics;  // As long as Backbone::statistics.
  };

  // The elements that suffice to train or to evaluate. With `recompute`, the output of a norm
  // without a residual is not kept for the backward pass, but made again.
  static int64_t ElementsPerImage(const Backbone& backbone, bool recompute);

  // The arguments must outlive the object.
  BackbonePass(const Backbone& backbone, const Pass& pass, int images, Memory memory);

  // The input, which the caller fills before Forward.
  Values pixels() const { return ValuesOf(Backbone::kPixels); }
  // Returns the last layer's output.
  ConstValues Forward();

  // Whether anything in the backbone trains. If so, set output_gradient() and call Backward.
  bool has_backward() const { return states_.back().needs_gradient; }
  Values output_gradient();
  void Backward();

 private:
  struct State {
    bool needs_gradient = false;
    Maps last_reader = 0;           // The last layer to read the maps in the forward pass.
    bool read_again = false;        // Whether the backward pass reads the maps.
    std::optional<int64_t> values;  // An offset in the heap, as is `gradient`.
    std::optional<int64_t> gradient;
  };

  // Makes a dry run if `pass` is null.
  BackbonePass(const Backbone& backbone, const Pass* pass, bool trains, bool recompute);

  int64_t AllocateMaps(Maps maps) { return heap_.Take(backbone_[maps].shape.elements()); }
  void Free(std::optional<int64_t>& place);
  Values At(std::optional<int64_t> place) const;
  Values ValuesOf(Maps maps) const { return At(states_[maps].values); }
  bool Keeps(Maps maps) const;

  void Compute(Maps maps);
  bool MovesStatistics(const ImageLayer& norm) const;
  // Whether `norm` uses the batch's statistics rather than the running ones.
  bool UsesOwnStatistics(const ImageLayer& norm) const;
  void TakeStatistics(const ImageLayer& norm);
  MeanAndVariance<float> OwnStatistics(const ImageLayer& norm) const;
  BatchNorm NormOf(const ImageLayer& norm) const;

  // Each of these three is given the layer's gradient, and leaves it as that of its residual, if it
  // has one.
  void ConvolutionBackward(Maps maps);
  void NormBackward(Maps maps);
  void MaxPoolBackward(Maps maps);
  // Recomputes the values of `maps` if they were not kept.
  void Restore(Maps maps);
  // Moves `part` into the gradient of `maps`.
  void AddToGradient(Maps maps, std::optional<int64_t>& part);

  const Backbone& backbone_;
  const Pass* pass_;
  bool recompute_;
  int images_ = 1;
  Memory memory_ = {};
  MapHeap heap_;
  std::vector<State> states_;  // One for each layer's output.
};

}  // namespace shoal::vision

#endif  // MODELS_VISION_BACKBONE_PASS_H_
