#include "common/tensors/fixed_point.h"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"

namespace shoal::cuda::kernels {
namespace {

__global__ void AddRoundedKernel(int64_t count, const float* x, float limit, int64_t* sums,
                                 int64_t* left_out) {
  for (int64_t i = FirstElement(); i < count; i += ElementStride()) {
    if (fabsf(x[i]) < limit) {
      sums[i] += llrintf(x[i] * kFixedPointUnitsPerOne);
    } else {
      *left_out = 1;  // Threads that meet here all write the same.
    }
  }
}

}  // namespace

cudaError_t AddRounded(cudaStream_t stream, int64_t count, const float* x, float limit,
                       int64_t* sums, int64_t* left_out) {
  return Launch(AddRoundedKernel, ThreadPerElement(count), stream, count, x, limit, sums, left_out);
}

}  // namespace shoal::cuda::kernels
