// How kernels are launched and how their threads find their work. Every block has kThreads threads.
#ifndef WORKER_BACKEND_CUDA_KERNELS_LAUNCH_CUH_
#define WORKER_BACKEND_CUDA_KERNELS_LAUNCH_CUH_

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace shoal::cuda::kernels {

inline constexpr int kLanes = 32;
inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kLanes;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

struct Grid {
  dim3 blocks;
  size_t shared_bytes = 0;
};

template <typename... Parameters, typename... Arguments>
cudaError_t Launch(void (*kernel)(Parameters...), Grid grid, cudaStream_t stream,
                   Arguments... arguments) {
  cudaLaunchConfig_t config = {};
  config.gridDim = grid.blocks;
  config.blockDim = dim3(kThreads);
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

constexpr int64_t DivideRoundingUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

__device__ inline int Thread() { return static_cast<int>(threadIdx.x); }
__device__ inline int Lane() { return static_cast<int>(threadIdx.x % kLanes); }
__device__ inline int Warp() { return static_cast<int>(threadIdx.x / kLanes); }

// The grid for a loop `for (int64_t i = FirstElement(); i < count; i += ElementStride())`.
inline Grid ThreadPerElement(int64_t count) {
  constexpr int64_t kMaxBlocks = 4096;  // Fills the largest GPU about twice.
  const int64_t blocks = DivideRoundingUp(count, kThreads);
  return {dim3(blocks < kMaxBlocks ? blocks : kMaxBlocks)};
}
__device__ inline int64_t FirstElement() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }
__device__ inline int64_t ElementStride() { return int64_t{gridDim.x} * kThreads; }

// A warp whose WarpRow() is past the last row must return.
inline Grid WarpPerRow(int64_t rows) { return {dim3(DivideRoundingUp(rows, kWarps))}; }
__device__ inline int64_t WarpRow() { return int64_t{blockIdx.x} * kWarps + Warp(); }

// All lanes must call WarpSum and WarpMax, and all get the result.
__device__ inline float WarpSum(float value) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(kAllLanes, value, distance);
  }
  return value;
}
__device__ inline float WarpMax(float value) {
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// The block's Grid::shared_bytes. Kernels declare no __shared__ variables, which the emulator could
// neither poison nor guard.
template <typename T>
__device__ T& SharedMemory() {
#ifdef __CUDACC__
  extern __shared__ __align__(32) unsigned char shared_bytes[];
  return *reinterpret_cast<T*>(shared_bytes);
#else
  return *static_cast<T*>(EmulatedSharedMemory());
#endif
}

// The shared memory that a kernel which calls BlockSum or BlockMax must be launched with.
using WarpResults = float[kWarps];

// Gives every thread each warp's `result`, until the next call. The whole block must call it.
__device__ inline const WarpResults& ShareAmongWarps(float result) {
  WarpResults& results = SharedMemory<WarpResults>();
  __syncthreads();
  if (Lane() == 0) results[Warp()] = result;
  __syncthreads();
  return results;
}

// The whole block must call BlockSum and BlockMax, and all get the result.
__device__ inline float BlockSum(float value) {
  float sum = 0;
  for (const float part : ShareAmongWarps(WarpSum(value))) sum += part;
  return sum;
}
__device__ inline float BlockMax(float value) {
  for (const float part : ShareAmongWarps(WarpMax(value))) value = fmaxf(value, part);
  return value;
}

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_LAUNCH_CUH_
