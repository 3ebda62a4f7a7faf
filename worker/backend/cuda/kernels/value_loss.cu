#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

// A warp takes a row.
__global__ void MeanValueLossKernel(ValueLoss loss, int rows, int columns, const float* logits,
                                    const float* values, float* losses, Values d_logits,
                                    float factor) {
  const int64_t row = WarpRow();
  if (row >= rows) return;
  float sum = 0;
  for (int column = Lane(); column < columns; column += kLanes) {
    const int64_t i = row * columns + column;
    const float x = logits[i];
    const float y = values[i];
    const bool squared = loss == ValueLoss::kSquaredError;
    sum += squared ? (x - y) * (x - y) : fmaxf(x, 0) - x * y + log1pf(expf(-fabsf(x)));
    const float slope = squared ? 2 * (x - y) : 1 / (1 + expf(-x)) - y;
    if (d_logits) Set(d_logits, i, factor * slope / columns);
  }
  sum = WarpSum(sum);
  if (Lane() == 0) losses[row] = sum / columns;
}

}  // namespace

cudaError_t MeanValueLoss(cudaStream_t stream, ValueLoss loss, int rows, int columns,
                          const float* logits, const float* values, float* losses,
                          LossGradient gradient) {
  return Launch(MeanValueLossKernel, WarpPerRow(rows), stream, loss, rows, columns, logits, values,
                losses, gradient.d_logits, gradient.factor);
}

}  // namespace shoal::cuda::kernels
