#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

struct Candidate {
  float value;
  int column;
};
using Candidates = Candidate[kThreads];

// A block takes a row. Each thread finds the best of its columns, and the first picks among those.
__global__ void ArgMaxKernel(int columns, int64_t stride, ConstValues x, int32_t* choices) {
  const ConstValues row = x + blockIdx.x * stride;
  Candidate best = {-INFINITY, 0};
  for (int first = Thread() * kOctet; first < columns; first += kThreads * kOctet) {
    const Octet octet = Load(row + first, columns - first);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      if (first + i < columns && octet[i] > best.value) best = {octet[i], first + i};
    }
  }
  Candidates& candidates = SharedMemory<Candidates>();
  candidates[Thread()] = best;
  __syncthreads();
  if (Thread() != 0) return;
  for (const Candidate& other : candidates) {
    if (other.value > best.value || (other.value == best.value && other.column < best.column)) {
      best = other;
    }
  }
  choices[blockIdx.x] = best.column;
}

}  // namespace

cudaError_t ArgMax(cudaStream_t stream, int rows, int columns, int64_t stride, ConstValues x,
                   int32_t* choices) {
  return Launch(ArgMaxKernel, {dim3(rows), sizeof(Candidates)}, stream, columns, stride, x,
                choices);
}

}  // namespace shoal::cuda::kernels
