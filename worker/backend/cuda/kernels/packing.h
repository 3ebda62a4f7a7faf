// Kernels that move the used elements of a range of the flat space into one piece, and back. They
// follow the conventions of kernels.h.
#ifndef WORKER_BACKEND_CUDA_KERNELS_PACKING_H_
#define WORKER_BACKEND_CUDA_KERNELS_PACKING_H_

#include <cuda_runtime_api.h>

#include <cstdint>

namespace shoal::cuda::kernels {

// An unused range. Both counts begin at the start of the flat space.
struct Gap {
  int64_t used_before;
  int64_t unused_until_end;
};

// The `used` elements of a range that begins at `begin`, with `used_before` others before it.
struct UsedElements {
  const Gap* gaps;  // All gaps of the flat space, in rising order.
  int64_t gap_count;
  int64_t begin;
  int64_t used_before;
  int64_t used;
};

// `range` points to the range's first element.
cudaError_t Pack(cudaStream_t stream, UsedElements elements, const float* range, float* packed);
cudaError_t Pack(cudaStream_t stream, UsedElements elements, const int64_t* range, int64_t* packed);
cudaError_t Unpack(cudaStream_t stream, UsedElements elements, const float* packed, float* range);

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_PACKING_H_
