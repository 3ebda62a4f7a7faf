#include "models/device.h"

namespace shoal {

void Device::SumRows(int rows, int columns, const std::array<Lookup, 3>& lookups, Values y) {
  WriteMode mode = WriteMode::kSet;
  for (const Lookup& lookup : lookups) {
    GatherRows(rows, columns, lookup.table, lookup.indices, mode, y);
    mode = WriteMode::kAdd;
  }
}

void Device::LinearActivationForward(LinearShape shape, ConstValues x, LinearLayer layer,
                                     Activation activation, Values before, Values after) {
  LinearForward(shape, x, layer, before);
  ActivationForward(activation, int64_t{shape.rows} * shape.outputs, before, after);
}

void Device::LinearActivationBackward(LinearShape shape, ConstValues d_y, ConstValues weight,
                                      Activation activation, ConstValues before, Values d_before,
                                      float* d_bias) {
  LinearBackwardInput(shape, d_y, weight, WriteMode::kSet, d_before);
  ActivationBackward(activation, int64_t{shape.rows} * shape.inputs, before, d_before);
  LinearBackwardWeights({shape.rows, 1, shape.inputs}, {}, d_before, {nullptr, d_bias});
}

void Device::Decode(const Decoding& call) {
  const LinearShape shape = call.shape;
  const bool trains = call.choices == nullptr;
  float* const logits = call.logits.floats();
  LinearForward(shape, call.x, call.layer, logits);
  CrossEntropy(shape.rows, shape.outputs, logits, call.labels, call.losses,
               {trains ? logits : nullptr, call.factor});
  if (!trains) return ArgMax(shape.rows, shape.outputs, logits, call.choices);
  LinearBackwardWeights(shape, call.x, logits, call.d_layer);
  if (call.d_x) LinearBackwardInput(shape, logits, call.layer.weight, WriteMode::kSet, call.d_x);
}

}  // namespace shoal
