#include <cstdint>

#include "worker/backend/cpu/kernels.h"
#include "worker/backend/cpu/product.h"

namespace shoal::cpu {
namespace {

Product ForwardProduct(LinearShape shape, const float* x, Affine layer, float* y) {
  return {.m = shape.rows,
          .n = shape.outputs,
          .k = shape.inputs,
          .a = {x, shape.inputs},
          .b = {layer.weight, shape.inputs, /*transposed=*/true},
          .mode = WriteMode::kSet,
          .c = y,
          .c_stride = shape.outputs,
          .bias = layer.bias};
}

Product InputProduct(LinearShape shape, const float* d_y, const float* weight, WriteMode mode,
                     float* d_x) {
  return {.m = shape.rows,
          .n = shape.inputs,
          .k = shape.outputs,
          .a = {d_y, shape.outputs},
          .b = {weight, shape.inputs},
          .mode = mode,
          .c = d_x,
          .c_stride = shape.inputs};
}

}  // namespace

absl::Status LinearForward(Threads threads, LinearShape shape, const float* x, Affine layer,
                           float* y) {
  return Multiply(threads, ForwardProduct(shape, x, layer, y));
}

absl::Status LinearActivationForward(Threads threads, LinearShape shape, const float* x,
                                     Affine layer, Activation activation, float* before,
                                     float* after) {
  return Multiply(
      threads, ForwardProduct(shape, x, layer, before), [&](float* first, int64_t count) {
        ActivationForward(Threads(1), activation, count, first, after + (first - before));
      });
}

absl::Status LinearBackwardInput(Threads threads, LinearShape shape, const float* d_y,
                                 const float* weight, WriteMode mode, float* d_x) {
  return Multiply(threads, InputProduct(shape, d_y, weight, mode, d_x));
}

absl::Status LinearActivationBackward(Threads threads, LinearShape shape, const float* d_y,
                                      const float* weight, Activation activation,
                                      const float* before, float* d_before) {
  return Multiply(threads, InputProduct(shape, d_y, weight, WriteMode::kSet, d_before),
                  [&](float* first, int64_t count) {
                    ActivationBackward(Threads(1), activation, count, before + (first - d_before),
                                       first);
                  });
}

absl::Status LinearBackwardWeights(Threads threads, LinearShape shape, const float* x,
                                   const float* d_y, AffineGradient d_layer) {
  AddColumnSums(threads, shape.rows, shape.outputs, d_y, nullptr, d_layer.bias);
  if (d_layer.weight == nullptr) return absl::OkStatus();
  return Multiply(threads, {.m = shape.outputs,
                            .n = shape.inputs,
                            .k = shape.rows,
                            .a = {d_y, shape.outputs, /*transposed=*/true},
                            .b = {x, shape.inputs},
                            .mode = WriteMode::kAdd,
                            .c = d_layer.weight,
                            .c_stride = shape.inputs});
}

}  // namespace shoal::cpu
