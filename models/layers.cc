#include "models/layers.h"

#include "common/base/philox.h"

namespace shoal {

TensorPlace AddTensor(const std::string& name, const std::vector<int64_t>& shape,
                      ParameterList& parameters) {
  const int64_t begin = parameters.Add(name, shape, /*decays=*/shape.size() > 1);
  return {&parameters, {begin, parameters.total_size()}};
}

AffinePlace AddAffine(const std::string& name, const std::vector<int64_t>& weight_shape,
                      ParameterList& parameters) {
  return {.weight = AddTensor(name + ".weight", weight_shape, parameters),
          .bias = AddTensor(name + ".bias", {weight_shape.front()}, parameters)};
}

bool LinearBackward(const Pass& pass, LinearShape shape, const AffinePlace& layer, ConstValues x,
                    ConstValues d_y, WriteMode mode, Values d_x) {
  pass.device->LinearBackwardWeights(shape, x, d_y, layer.GradientIn(pass));
  if (!layer.trains_before()) return false;
  pass.device->LinearBackwardInput(shape, d_y, layer.weight.MatrixIn(pass), mode, d_x);
  return true;
}

int TrainingProducts(const AffinePlace& layer) {
  return 1 + (layer.weight.trains() ? 1 : 0) + (layer.trains_before() ? 1 : 0);
}

double LinearFlops(LinearShape shape, const AffinePlace& layer) {
  return 2.0 * shape.rows * shape.inputs * shape.outputs * TrainingProducts(layer);
}

void UploadPixels(const Pass& pass, const Batch& batch, ImageShape shape, uint8_t* bytes,
                  Values destination) {
  Upload(pass, batch.pixels, shape.elements(), bytes);
  pass.device->ScalePixels(shape, bytes, batch.pixel_scale, destination);
}

Dropout DropoutFor(const Pass& pass, float rate, uint32_t site) {
  if (!pass.trains()) return {};
  return {.rate = rate,
          .key = KeyFor(pass.seed, RandomPurpose::kDropout),
          .step = static_cast<uint32_t>(pass.step),
          .site = site};
}

}  // namespace shoal
