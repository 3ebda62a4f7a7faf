#ifndef WORKER_BACKEND_CUDA_KERNELS_DROPOUT_CUH_
#define WORKER_BACKEND_CUDA_KERNELS_DROPOUT_CUH_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "models/device.h"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {

static_assert(Dropout::kColumnsPerBlock == kOctet);

// Dropout::Factor of the octet at `column`, a multiple of its size. Draws no random numbers when
// dropout is off.
__device__ inline Octet DropoutFactors(const Dropout& dropout, uint32_t sample, uint32_t row,
                                       uint32_t column) {
  if (dropout.rate == 0) return Filled(1);
  const PhiloxBlock block = Philox(dropout.key, dropout.Counter(sample, row, column));
  Octet factors;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    factors[i] =
        (block[i / 2] >> (i % 2 * 16) & 0xFFFF) >= dropout.threshold() ? dropout.scale() : 0;
  }
  return factors;
}

// Reads the matrix's samples and positions only when dropout is on.
__device__ inline Octet DropoutFactors(const Dropout& dropout, const TokenMatrix& matrix,
                                       int64_t row, int column) {
  if (dropout.rate == 0) return Filled(1);
  return DropoutFactors(dropout, matrix.samples[row], matrix.positions[row], column);
}

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_DROPOUT_CUH_
