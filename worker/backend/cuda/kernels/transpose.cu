#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

// The matrices are convolution filters, which are too small to be worth tiling.
__global__ void TransposeKernel(int64_t count, int rows, int columns, const float* x,
                                WriteMode mode, Values y) {
  for (int64_t i = FirstElement(); i < count; i += ElementStride()) {
    const int64_t row = i % rows;
    const int64_t column = i / rows % columns;
    const int64_t matrix = i / rows / columns;
    const float value = x[(matrix * rows + row) * columns + column];
    Set(y, i, mode == WriteMode::kAdd ? Get(y, i) + value : value);
  }
}

}  // namespace

cudaError_t Transpose(cudaStream_t stream, int matrices, int rows, int columns, const float* x,
                      WriteMode mode, Values y) {
  const int64_t count = int64_t{matrices} * rows * columns;
  return Launch(TransposeKernel, ThreadPerElement(count), stream, count, rows, columns, x, mode, y);
}

}  // namespace shoal::cuda::kernels
