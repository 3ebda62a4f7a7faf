#include <algorithm>
#include <cmath>
#include <cstdint>

#include "worker/backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/layer_norm.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Headers that are read once for each target must follow foreach_target.h.
#include "worker/backend/cpu/dropout-inl.h"
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

// Applies dropout to row `r` of `matrix`. `x` and `y` point at that row, and may be the same.
void DropRow(const TokenMatrix& matrix, const Dropout& dropout, int64_t r, const float* x,
             float* y) {
  if (dropout.rate > 0) {
    DropRows(dropout, matrix.samples[r], matrix.positions[r], 1, matrix.columns, x, y);
  } else if (x != y) {
    std::copy_n(x, matrix.columns, y);
  }
}

// Calls body(r, the offset of row r) for all rows.
template <typename Body>
void ForEachRow(Threads threads, const TokenMatrix& matrix, const Body& body) {
  const int64_t work = int64_t{matrix.rows} * matrix.columns;
  threads.Split(matrix.rows, 1, work, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t r = begin; r < end; ++r) body(r, r * matrix.columns);
  });
}

void ApplyDropoutKernel(Threads threads, TokenMatrix matrix, Dropout dropout, const float* x,
                        float* y) {
  ForEachRow(threads, matrix, [&](int64_t r, int64_t offset) HWY_ATTR {
    DropRow(matrix, dropout, r, x + offset, y + offset);
  });
}

// Normalises `row` plus `residual` in place, sets `y`, and returns the inverse deviation.
float NormalizeRow(int columns, const float* residual, Affine layer, float epsilon, float* row,
                   float* y) {
  Vector sums = Splat(0);
  ForEachVector(0, columns, [&](auto at) HWY_ATTR {
    const Vector sum = hn::Add(at.Load(row), residual == nullptr ? Splat(0) : at.Load(residual));
    at.Store(sum, row);
    sums = hn::Add(sums, sum);
  });
  const float mean = SumOf(sums) / static_cast<float>(columns);
  // A second pass, because the mean of squares would cancel against a large mean.
  Vector squares = Splat(0);
  ForEachVector(0, columns, [&](auto at) HWY_ATTR {
    const Vector centered = hn::Sub(at.LoadOr(mean, row), Splat(mean));
    squares = hn::MulAdd(centered, centered, squares);
  });
  const float inverse = 1 / std::sqrt(SumOf(squares) / static_cast<float>(columns) + epsilon);
  ForEachVector(0, columns, [&](auto at) HWY_ATTR {
    const Vector normalized = hn::Mul(hn::Sub(at.Load(row), Splat(mean)), Splat(inverse));
    at.Store(normalized, row);
    at.Store(hn::MulAdd(normalized, at.Load(layer.weight), at.Load(layer.bias)), y);
  });
  return inverse;
}

void NormalizeRowBackward(int columns, const float* weight, const float* normalized, float inverse,
                          float* gradient) {
  Vector sums = Splat(0);
  Vector products = Splat(0);
  ForEachVector(0, columns, [&](auto at) HWY_ATTR {
    const Vector d_normalized = hn::Mul(at.Load(gradient), at.Load(weight));
    at.Store(d_normalized, gradient);
    sums = hn::Add(sums, d_normalized);
    products = hn::MulAdd(d_normalized, at.Load(normalized), products);
  });
  const Vector mean = Splat(SumOf(sums) / static_cast<float>(columns));
  const Vector projection = Splat(SumOf(products) / static_cast<float>(columns));
  ForEachVector(0, columns, [&](auto at) HWY_ATTR {
    const Vector centered = hn::Sub(at.Load(gradient), mean);
    at.Store(hn::Mul(hn::NegMulAdd(at.Load(normalized), projection, centered), Splat(inverse)),
             gradient);
  });
}

void LayerNormForwardKernel(Threads threads, TokenMatrix matrix, const float* x, Dropout dropout,
                            const float* residual, Affine layer, float epsilon,
                            LayerNormState state, float* y) {
  ForEachRow(threads, matrix, [&](int64_t r, int64_t offset) HWY_ATTR {
    DropRow(matrix, dropout, r, x + offset, state.normalized.floats() + offset);
    state.inverse_deviation[r] =
        NormalizeRow(matrix.columns, residual == nullptr ? nullptr : residual + offset, layer,
                     epsilon, state.normalized.floats() + offset, y + offset);
  });
}

void LayerNormBackwardKernel(Threads threads, TokenMatrix matrix, Dropout dropout,
                             const float* weight, LayerNormState state, float* gradient, float* d_x,
                             AffineGradient d_layer) {
  AddColumnSums(threads, matrix.rows, matrix.columns, gradient, state.normalized.floats(),
                d_layer.weight);
  AddColumnSums(threads, matrix.rows, matrix.columns, gradient, nullptr, d_layer.bias);
  ForEachRow(threads, matrix, [&](int64_t r, int64_t offset) HWY_ATTR {
    NormalizeRowBackward(matrix.columns, weight, state.normalized.floats() + offset,
                         state.inverse_deviation[r], gradient + offset);
    if (d_x != nullptr) DropRow(matrix, dropout, r, gradient + offset, d_x + offset);
  });
}

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {

SHOAL_DISPATCH(ApplyDropout);
SHOAL_DISPATCH(LayerNormForward);
SHOAL_DISPATCH(LayerNormBackward);

}  // namespace shoal::cpu
#endif  // HWY_ONCE
