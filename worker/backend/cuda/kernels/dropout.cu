#include "worker/backend/cuda/kernels/dropout.cuh"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

__global__ void DropoutKernel(TokenMatrix matrix, Dropout dropout, ConstValues x, Values y) {
  ForEachOctet(matrix.rows, matrix.columns, [&](int64_t row, int column) {
    const int64_t i = row * matrix.columns + column;
    const int count = matrix.columns - column;
    Store(Times(Load(x + i, count), DropoutFactors(dropout, matrix, row, column)), y + i, count);
  });
}

}  // namespace

cudaError_t ApplyDropout(cudaStream_t stream, TokenMatrix matrix, Dropout dropout, ConstValues x,
                         Values y) {
  return Launch(DropoutKernel, ThreadPerOctet(matrix.rows, matrix.columns), stream, matrix, dropout,
                x, y);
}

}  // namespace shoal::cuda::kernels
