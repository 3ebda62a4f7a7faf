#include "worker/cuda/kernels/kernels.h"
#include "worker/cuda/kernels/launch.cuh"
#include "worker/cuda/kernels/octets.cuh"

namespace shoal::kernels {
namespace {

__global__ void ScaleKernel(int64_t count, float factor, ConstValues x, Values y) {
  ForEachOctet(count, [&](int64_t i) {
    Store(Times(Load(x + i, count - i), Filled(factor)), y + i, count - i);
  });
}

}  // namespace

cudaError_t Scale(cudaStream_t stream, int64_t count, float factor, float* x) {
  return Launch(ScaleKernel, ThreadPerOctet(1, count), stream, count, factor, x, x);
}

cudaError_t Convert(cudaStream_t stream, int64_t count, ConstValues from, Values to) {
  return Launch(ScaleKernel, ThreadPerOctet(1, count), stream, count, 1.0F, from, to);
}

}  // namespace shoal::kernels
