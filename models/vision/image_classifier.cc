#include "models/vision/image_classifier.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "models/arena.h"
#include "models/initialization.h"
#include "models/layers.h"
#include "models/vision/backbone.h"
#include "models/vision/backbone_pass.h"
#include "models/vision/blocks.h"

namespace shoal {
namespace vision {
namespace {

class ImageClassifier final : public Model {
 public:
  ImageClassifier(const ImageClassifierConfig& config, int classes)
      : config_(config),
        classes_(classes),
        backbone_({1, config.image_size, config.image_size, ImageClassifierConfig::kChannels},
                  parameters_) {
    if (config.family == ImageFamily::kMobileNetV2) AddMobileNetV2(config.depths, backbone_);
    if (config.family == ImageFamily::kResNet) AddResNet(config.depths, backbone_);
    const bool preactivation = config.family == ImageFamily::kPreactivationResNet;
    if (preactivation) AddPreactivationResNet(config.depths, backbone_);
    std::vector<int64_t> head_shape = {classes, features()};
    if (preactivation) head_shape.resize(4, 1);  // timm stores it as a convolution.
    head_ = AddAffine(std::string(HeadName(config.family)), head_shape, parameters_);
    backbone_.AddRunningStatistics();
  }

  void InitializeWeights(uint64_t seed, absl::Span<float> weights) const override {
    for (const Parameter& tensor : parameters_.tensors()) {
      const std::vector<int64_t>& shape = tensor.shape;
      const bool in_head = tensor.name.starts_with(HeadName(config_.family));
      if (in_head && config_.family == ImageFamily::kResNet) {
        FillUniform(seed, tensor, 1 / std::sqrt(static_cast<float>(features())), weights);
      } else if (shape.size() == 1) {
        const bool scales = tensor.name.ends_with(".weight") || tensor.name.ends_with("_var");
        FillConstant(tensor, scales ? 1 : 0, weights);
      } else if (in_head) {
        FillNormal(seed, tensor, 0.01F, weights);
      } else {
        FillNormal(seed, tensor, std::sqrt(2 / static_cast<float>(shape[0] * shape[2] * shape[3])),
                   weights);
      }
    }
  }

  size_t WorkspaceBytes(int samples, int /*tokens*/, Storage storage) const override {
    Arena arena(storage.dtype);
    LayOut(samples, arena);
    arena.TakeValues(samples, BackbonePass::ElementsPerImage(backbone_, storage.recompute));
    return arena.used();
  }

  // Counts the largest input of a convolution, and the largest output.
  size_t WidenedBytes(int samples, int /*tokens*/, Storage storage) const override {
    if (storage.dtype == Dtype::kFp32) return 0;
    int64_t largest = 0;
    for (const ImageLayer& layer : backbone_.layers()) {
      largest = std::max(largest, layer.shape.elements());
    }
    return 2 * sizeof(float) * samples * largest;
  }

  double TrainingFlops(const Batch& batch) const override {
    return backbone_.TrainingFlops(batch.size()) +
           LinearFlops({batch.size(), features(), classes_}, head_);
  }

  void Run(const Batch& batch, const Pass& pass, Outputs& outputs) const override {
    Device& device = *pass.device;
    const int count = batch.size();
    Arena arena(pass.storage.dtype, pass.workspace);
    const Buffers buffers = LayOut(count, arena);
    const Values rest = arena.TakeValues(0, 0);
    BackbonePass backbone(backbone_, pass, count, {rest, buffers.statistics});
    UploadPixels(pass, batch, backbone_.ShapeOf(Backbone::kPixels, count), buffers.bytes,
                 backbone.pixels());
    Upload(pass, batch.labels, count, buffers.labels);
    Upload(pass, batch.samples, count, buffers.samples);
    device.Zero(reinterpret_cast<float*>(buffers.positions), count);

    const ImageShape maps = backbone_.ShapeOf(backbone_.last(), count);
    const TokenMatrix matrix = {count, features(), buffers.samples, buffers.positions};
    const Dropout dropout = DropoutFor(pass, config_.dropout, /*site=*/0);
    const LinearShape dense = {count, features(), classes_};
    device.AveragePoolForward(maps, backbone.Forward(), buffers.pooled);
    device.ApplyDropout(matrix, dropout, buffers.pooled, buffers.pooled);
    device.LinearForward(dense, buffers.pooled, head_.ClassifierIn(pass), buffers.logits);
    device.CrossEntropy(count, classes_, buffers.logits, buffers.labels, buffers.losses,
                        LossGradientFor(pass, buffers.d_logits));
    Download(pass, buffers.losses, count, outputs.losses);
    if (!pass.trains()) {
      return Download(pass, buffers.logits, int64_t{count} * classes_, outputs.logits);
    }

    LinearBackward(pass, dense, head_, buffers.pooled, buffers.d_logits, WriteMode::kSet,
                   buffers.d_pooled);
    head_.weight.ReleaseFromHere(pass);
    if (!backbone.has_backward()) return;
    device.ApplyDropout(matrix, dropout, buffers.d_pooled, buffers.d_pooled);
    device.AveragePoolBackward(maps, buffers.d_pooled, backbone.output_gradient());
    backbone.Backward();
  }

 private:
  // Every buffer but the feature maps, which follow these in the workspace.
  struct Buffers {
    uint8_t* bytes;
    int32_t* labels;
    int32_t* samples;
    int32_t* positions;
    float* statistics;
    Values pooled;
    Values d_pooled;
    float* logits;
    Values d_logits;
    float* losses;
  };

  int features() const { return backbone_[backbone_.last()].shape.channels; }

  Buffers LayOut(int samples, Arena& arena) const {
    return {.bytes = arena.Take<uint8_t>(backbone_.ShapeOf(Backbone::kPixels, samples).elements()),
            .labels = arena.Take<int32_t>(samples),
            .samples = arena.Take<int32_t>(samples),
            .positions = arena.Take<int32_t>(samples),
            .statistics = arena.Take<float>(backbone_.statistics().size()),
            .pooled = arena.TakeValues(samples, features()),
            .d_pooled = arena.TakeValues(samples, features()),
            .logits = arena.Take<float>(samples, classes_),
            .d_logits = arena.TakeValues(samples, classes_),
            .losses = arena.Take<float>(samples)};
  }

  ImageClassifierConfig config_;
  int classes_;
  Backbone backbone_;
  AffinePlace head_;
};

}  // namespace
}  // namespace vision

std::string_view HeadName(ImageFamily family) {
  if (family == ImageFamily::kMobileNetV2) return "classifier.1";
  return family == ImageFamily::kResNet ? "fc" : "head.fc";
}

std::unique_ptr<Model> MakeImageClassifier(const ImageClassifierConfig& config, int classes) {
  return std::make_unique<vision::ImageClassifier>(config, classes);
}

}  // namespace shoal
