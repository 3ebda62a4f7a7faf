#include "models/vision/convnet.h"

#include <cmath>
#include <vector>

#include "absl/log/check.h"
#include "models/arena.h"
#include "models/initialization.h"
#include "models/layers.h"

namespace shoal {
namespace {

constexpr int kKernel = 5;
constexpr int kFirstFilters = 32;
constexpr int kSecondFilters = 64;

Values TakeImages(ImageShape shape, Arena& arena) {
  return arena.TakeValues(shape.pixels(), shape.channels);
}

// Convolution, ReLU and pooling within one pass. ReLU commutes with a maximum, so it runs after
// the pooling, on a quarter of the elements.
class Stage {
 public:
  Stage(ImageShape input, int filters, Arena& arena)
      : shape_{input, filters, kKernel},
        convolved_(TakeImages(shape_.output(), arena)),
        d_convolved_(TakeImages(shape_.output(), arena)),
        output_(TakeImages(output_shape(), arena)),
        d_output_(TakeImages(output_shape(), arena)) {}

  ImageShape output_shape() const { return PoolShape{shape_.output()}.output(); }
  ConstValues output() const { return output_; }
  Values d_output() const { return d_output_; }

  void Forward(const Pass& pass, const AffinePlace& layer, ConstValues x) const {
    pass.device->ConvolutionForward(shape_, x, layer.In(pass), convolved_);
    pass.device->MaxPoolForward({shape_.output()}, convolved_, output_);
    pass.device->ActivationForward(Activation::kRelu, output_size(), output_, output_);
  }

  // Overwrites d_output(). Sets `d_x` only if a tensor before the layer trains.
  void Backward(const Pass& pass, const AffinePlace& layer, ConstValues x, Values d_x) const {
    Device& device = *pass.device;
    // ReLU's output is positive just where its input was, so it can stand in for it.
    device.ActivationBackward(Activation::kRelu, output_size(), output_, d_output_);
    device.MaxPoolBackward({shape_.output()}, convolved_, d_output_, d_convolved_);
    device.ConvolutionBackwardWeights(shape_, x, d_convolved_, layer.GradientIn(pass));
    if (layer.trains_before()) {
      device.ConvolutionBackwardInput(shape_, d_convolved_, layer.weight.In(pass), WriteMode::kSet,
                                      d_x);
    }
    layer.weight.ReleaseFromHere(pass);
  }

  double TrainingFlops(const AffinePlace& layer) const {
    const ImageShape output = shape_.output();
    return 2.0 * output.count * output.height * output.width *
           static_cast<double>(layer.weight.range.size()) * TrainingProducts(layer);
  }

 private:
  int64_t output_size() const { return output_shape().elements(); }

  ConvolutionShape shape_;
  Values convolved_;
  Values d_convolved_;
  Values output_;
  Values d_output_;
};

// The dense layer's weight is stored for channels-first features, but images are channels-last. A
// pass reorders the weight, which is smaller than a batch's features.
class Convnet final : public Model {
 public:
  Convnet(const ConvnetConfig& config, int classes) : config_(config), classes_(classes) {
    CHECK_GE(config.height, ConvnetConfig::kMinImageSize);
    CHECK_GE(config.width, ConvnetConfig::kMinImageSize);
    Arena arena(Dtype::kFp32);
    features_ = static_cast<int>(LayOut(1, arena).second.output_shape().elements());
    conv1_ = AddAffine("conv1", {kFirstFilters, config.channels, kKernel, kKernel}, parameters_);
    conv2_ = AddAffine("conv2", {kSecondFilters, kFirstFilters, kKernel, kKernel}, parameters_);
    fc_ = AddAffine("fc", {classes, features_}, parameters_);

    const int area = features_ / kSecondFilters;
    stored_places_.resize(features_);
    image_places_.resize(features_);
    for (int in_image = 0; in_image < features_; ++in_image) {
      const int stored = in_image % kSecondFilters * area + in_image / kSecondFilters;
      stored_places_[in_image] = stored;
      image_places_[stored] = in_image;
    }
  }

  void InitializeWeights(uint64_t seed, absl::Span<float> weights) const override {
    const std::vector<Parameter>& tensors = parameters_.tensors();
    for (size_t i = 0; i < tensors.size(); i += 2) {
      const Parameter& weight = tensors[i];
      const Parameter& bias = tensors[i + 1];
      const int64_t fan_in = weight.size / bias.size;
      const float bound = 1 / std::sqrt(static_cast<float>(fan_in));
      FillUniform(seed, weight, bound, weights);
      FillUniform(seed, bias, bound, weights);
    }
  }

  size_t WorkspaceBytes(int samples, int /*tokens*/, Storage storage) const override {
    Arena arena(storage.dtype);
    LayOut(samples, arena);
    return arena.used();
  }

  // Counts a convolution's input and output, which are largest in the first stage.
  size_t WidenedBytes(int samples, int /*tokens*/, Storage storage) const override {
    if (storage.dtype == Dtype::kFp32) return 0;
    return sizeof(float) * samples * config_.height * config_.width *
           (config_.channels + kFirstFilters);
  }

  double TrainingFlops(const Batch& batch) const override {
    Arena arena(Dtype::kFp32);
    const Buffers buffers = LayOut(batch.size(), arena);
    return buffers.first.TrainingFlops(conv1_) + buffers.second.TrainingFlops(conv2_) +
           LinearFlops({batch.size(), features_, classes_}, fc_);
  }

  void Run(const Batch& batch, const Pass& pass, Outputs& outputs) const override {
    Arena arena(pass.storage.dtype, pass.workspace);
    const Buffers buffers = LayOut(batch.size(), arena);
    UploadPixels(pass, batch, InputShape(batch.size()), buffers.bytes, buffers.pixels);
    Upload(pass, batch.labels, batch.size(), buffers.labels);
    const LinearShape dense = {batch.size(), features_, classes_};
    Forward(pass, dense, buffers);
    Download(pass, buffers.losses, dense.rows, outputs.losses);
    if (pass.trains()) {
      Backward(pass, dense, buffers);
    } else {
      Download(pass, buffers.logits, int64_t{dense.rows} * classes_, outputs.logits);
    }
  }

 private:
  struct Buffers {
    Stage first;
    Stage second;
    Values pixels;
    uint8_t* bytes;
    int32_t* labels;
    int32_t* places;
    Values fc_weight;  // Channels-last, like its gradient.
    float* d_fc_weight;
    float* logits;
    Values d_logits;
    float* losses;
  };

  ImageShape InputShape(int samples) const {
    return {samples, config_.height, config_.width, config_.channels};
  }

  Buffers LayOut(int samples, Arena& arena) const {
    const ImageShape input = InputShape(samples);
    const Stage first(input, kFirstFilters, arena);
    const Stage second(first.output_shape(), kSecondFilters, arena);
    const ImageShape last = second.output_shape();
    const int64_t features = int64_t{last.height} * last.width * last.channels;
    return {.first = first,
            .second = second,
            .pixels = TakeImages(input, arena),
            .bytes = arena.Take<uint8_t>(input.elements()),
            .labels = arena.Take<int32_t>(samples),
            .places = arena.Take<int32_t>(features),
            .fc_weight = arena.TakeValues(classes_, features),
            .d_fc_weight = arena.Take<float>(classes_, features),
            .logits = arena.Take<float>(samples, classes_),
            .d_logits = arena.TakeValues(samples, classes_),
            .losses = arena.Take<float>(samples)};
  }

  void Forward(const Pass& pass, LinearShape dense, const Buffers& buffers) const {
    buffers.first.Forward(pass, conv1_, buffers.pixels);
    buffers.second.Forward(pass, conv2_, buffers.first.output());
    Upload(pass, stored_places_, features_, buffers.places);
    Reorder(pass, buffers.places, fc_.weight.In(pass), WriteMode::kSet, buffers.fc_weight);
    pass.device->LinearForward(dense, buffers.second.output(),
                               {buffers.fc_weight, fc_.bias.In(pass)}, buffers.logits);
    pass.device->CrossEntropy(dense.rows, classes_, buffers.logits, buffers.labels, buffers.losses,
                              LossGradientFor(pass, buffers.d_logits));
  }

  void Backward(const Pass& pass, LinearShape dense, const Buffers& buffers) const {
    Device& device = *pass.device;
    const AffineGradient d_fc = fc_.GradientIn(pass);
    if (d_fc.weight == nullptr) {
      device.LinearBackwardWeights(dense, buffers.second.output(), buffers.d_logits, d_fc);
    } else {
      device.Zero(buffers.d_fc_weight, int64_t{classes_} * features_);
      device.LinearBackwardWeights(dense, buffers.second.output(), buffers.d_logits,
                                   {buffers.d_fc_weight, d_fc.bias});
      Upload(pass, image_places_, features_, buffers.places);
      Reorder(pass, buffers.places, buffers.d_fc_weight, WriteMode::kAdd, d_fc.weight);
    }
    fc_.weight.ReleaseFromHere(pass);
    if (!fc_.trains_before()) return;
    device.LinearBackwardInput(dense, buffers.d_logits, buffers.fc_weight, WriteMode::kSet,
                               buffers.second.d_output());
    buffers.second.Backward(pass, conv2_, buffers.first.output(), buffers.first.d_output());
    if (conv2_.trains_before()) buffers.first.Backward(pass, conv1_, buffers.pixels, nullptr);
  }

  // to[class][i] = (or +=) from[class][places[i]]
  void Reorder(const Pass& pass, const int32_t* places, ConstValues from, WriteMode mode,
               Values to) const {
    for (int64_t row = 0; row < classes_; ++row) {
      pass.device->GatherRows(features_, 1, from + row * features_, places, mode,
                              to + row * features_);
    }
  }

  ConvnetConfig config_;
  int classes_;
  int features_;
  AffinePlace conv1_;
  AffinePlace conv2_;
  AffinePlace fc_;
  std::vector<int32_t> stored_places_;  // Each channels-last feature's column in fc.weight.
  std::vector<int32_t> image_places_;   // The inverse permutation.
};

}  // namespace

std::unique_ptr<Model> MakeConvnet(const ConvnetConfig& config, int classes) {
  return std::make_unique<Convnet>(config, classes);
}

}  // namespace shoal
