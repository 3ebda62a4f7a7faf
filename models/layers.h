// What all models are assembled from.
#ifndef MODELS_LAYERS_H_
#define MODELS_LAYERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/log/check.h"
#include "common/tensors/flat_range.h"
#include "common/tensors/parameters.h"
#include "models/device.h"
#include "models/model.h"

namespace shoal {

// Where a tensor, or a run of them, lies in the flat space. A model adds each tensor after all that
// its input depends on, so a backward pass may stop where nothing before a place trains.
struct TensorPlace {
  const ParameterList* parameters = nullptr;
  FlatRange range;

  bool trains() const { return parameters->Trains(range.begin, range.end); }
  bool trains_before() const { return parameters->Trains(0, range.begin); }
  bool trains_here_or_before() const { return parameters->Trains(0, range.end); }

  // Returns the weights, and waits for them if they have not arrived.
  const float* In(const Pass& pass) const {
    if (pass.flow != nullptr) pass.flow->AwaitWeights(range);
    return pass.weights + range.begin;
  }
  // Returns the weights in `dtype`, which is fp32 or that of the pass.
  ConstValues In(const Pass& pass, Dtype dtype) const {
    const float* const exact = In(pass);
    if (dtype == Dtype::kFp32) return exact;
    return ConstValues(pass.rounded_weights, dtype) + range.begin;
  }
  // Returns the weights in the activations' dtype, for a product with them.
  ConstValues MatrixIn(const Pass& pass) const { return In(pass, pass.storage.dtype); }
  // Returns null if the whole range is frozen.
  float* GradientIn(const Pass& pass) const {
    return trains() ? pass.gradient + range.begin : nullptr;
  }
  // Says that the pass is done with the gradient of this place and of all after it.
  void ReleaseFromHere(const Pass& pass) const {
    if (pass.flow != nullptr) pass.flow->Release(range.begin);
  }
};

// A layer's weight and bias.
struct AffinePlace {
  TensorPlace weight;
  TensorPlace bias;

  bool trains_before() const { return weight.trains_before(); }
  bool trains_here_or_before() const { return bias.trains_here_or_before(); }

  Affine In(const Pass& pass) const { return {weight.In(pass), bias.In(pass)}; }
  LinearLayer LinearIn(const Pass& pass) const {
    return {weight.MatrixIn(pass), bias.MatrixIn(pass)};
  }
  // A layer that gives logits has an fp32 output in any precision: 16 bits would tie scores.
  LinearLayer ClassifierIn(const Pass& pass) const {
    return {weight.MatrixIn(pass), bias.In(pass)};
  }
  AffineGradient GradientIn(const Pass& pass) const {
    return {weight.GradientIn(pass), bias.GradientIn(pass)};
  }
};

// `parameters` must outlive the result. A tensor with one dimension, which is a bias or a
// normalisation's weight, does not decay.
TensorPlace AddTensor(const std::string& name, const std::vector<int64_t>& shape,
                      ParameterList& parameters);

// Adds `name`.weight and `name`.bias, which has the weight's first extent.
AffinePlace AddAffine(const std::string& name, const std::vector<int64_t>& weight_shape,
                      ParameterList& parameters);

// Both halves of a linear layer's backward pass, or what the trained tensors need of them. `mode`
// applies to `d_x`. Returns false, having left `d_x` alone, if nothing before the layer trains.
bool LinearBackward(const Pass& pass, LinearShape shape, const AffinePlace& layer, ConstValues x,
                    ConstValues d_y, WriteMode mode, Values d_x);

// How many products of the forward pass's size a training pass does for a linear layer or a
// convolution: that one, and one for each gradient that is needed.
int TrainingProducts(const AffinePlace& layer);

// As Model::TrainingFlops, for a layer whose backward pass does what LinearBackward would.
double LinearFlops(LinearShape shape, const AffinePlace& layer);

// Returns dropout at `rate`, or none when the pass evaluates. `site` is Dropout::site.
Dropout DropoutFor(const Pass& pass, float rate, uint32_t site);

// Where a loss that counts `weight` times is to write its gradient. Nowhere if the pass evaluates.
inline LossGradient LossGradientFor(const Pass& pass, Values d_logits, float weight = 1) {
  return {pass.trains() ? d_logits : Values(), weight * pass.loss_scale,
          pass.trains() ? pass.label_smoothing : 0, pass.class_weights};
}

// `host` must have `count` elements.
template <typename T>
void Upload(const Pass& pass, const std::vector<T>& host, int64_t count, T* destination) {
  CHECK_EQ(std::ssize(host), count) << "a batch does not fit its model";
  pass.device->CopyToDevice(host.data(), host.size() * sizeof(T), destination);
}

// Copies the batch's images to the device as `bytes`, and scales them into `destination`.
void UploadPixels(const Pass& pass, const Batch& batch, ImageShape shape, uint8_t* bytes,
                  Values destination);

// `host` is sized now, and filled as Device::CopyToHost says.
template <typename T>
void Download(const Pass& pass, const T* source, int64_t count, std::vector<T>& host) {
  host.resize(count);
  pass.device->CopyToHost(source, count * sizeof(T), host.data());
}

}  // namespace shoal

#endif  // MODELS_LAYERS_H_
