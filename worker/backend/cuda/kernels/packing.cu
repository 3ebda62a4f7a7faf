// A thread moves one element. Neighbours nearly always share a row, so they search alike and their
// accesses coalesce.
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/packing.h"

namespace shoal::cuda::kernels {
namespace {

// Returns the place within the range of its used element number `index`.
__device__ int64_t PlaceOf(const UsedElements& elements, int64_t index) {
  const int64_t used_before = elements.used_before + index;
  int64_t gaps_before = 0;
  for (int64_t end = elements.gap_count; gaps_before < end;) {
    const int64_t middle = (gaps_before + end) / 2;
    if (elements.gaps[middle].used_before <= used_before) {
      gaps_before = middle + 1;
    } else {
      end = middle;
    }
  }
  const int64_t unused = gaps_before == 0 ? 0 : elements.gaps[gaps_before - 1].unused_until_end;
  return used_before + unused - elements.begin;
}

template <typename T>
__global__ void PackKernel(UsedElements elements, const T* range, T* packed) {
  for (int64_t i = FirstElement(); i < elements.used; i += ElementStride()) {
    packed[i] = range[PlaceOf(elements, i)];
  }
}

__global__ void UnpackKernel(UsedElements elements, const float* packed, float* range) {
  for (int64_t i = FirstElement(); i < elements.used; i += ElementStride()) {
    range[PlaceOf(elements, i)] = packed[i];
  }
}

}  // namespace

cudaError_t Pack(cudaStream_t stream, UsedElements elements, const float* range, float* packed) {
  return Launch(PackKernel<float>, ThreadPerElement(elements.used), stream, elements, range,
                packed);
}

cudaError_t Pack(cudaStream_t stream, UsedElements elements, const int64_t* range,
                 int64_t* packed) {
  return Launch(PackKernel<int64_t>, ThreadPerElement(elements.used), stream, elements, range,
                packed);
}

cudaError_t Unpack(cudaStream_t stream, UsedElements elements, const float* packed, float* range) {
  return Launch(UnpackKernel, ThreadPerElement(elements.used), stream, elements, packed, range);
}

}  // namespace shoal::cuda::kernels
