// Sums down the columns of a matrix, in two launches: each block sums a slice of the rows, and then
// the slices are added in order. How rows are sliced follows from the shape alone.
#ifndef WORKER_BACKEND_CUDA_KERNELS_COLUMN_SUMS_CUH_
#define WORKER_BACKEND_CUDA_KERNELS_COLUMN_SUMS_CUH_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {

// Up to three vectors that one launch adds to. A null one is left out.
struct SliceSums {
  float* first = nullptr;
  float* second = nullptr;
  float* third = nullptr;
};

// first[c] += the sum over s of partials[s * stride + c]. The partial sums of `second` and `third`
// follow those of `first` in each slice, `columns` apart.
cudaError_t AddSlices(cudaStream_t stream, int slices, int columns, int64_t stride,
                      const float* partials, SliceSums sums);

struct ColumnSlicing {
  int lanes;  // Threads side by side in a row: a warp, or fewer in a narrow matrix.
  int column_blocks;
  int slices;
};

inline ColumnSlicing SliceColumns(int64_t rows, int columns, int64_t max_slices = 512) {
  constexpr int64_t kBlocksThatFillAGpu = 2048;
  constexpr int64_t kMinRowsPerThread = 8;
  const int64_t octets = DivideRoundingUp(columns, kOctet);
  const auto lanes = static_cast<int>(std::min<uint64_t>(std::bit_ceil<uint64_t>(octets), kLanes));
  const int64_t blocks = DivideRoundingUp(octets, lanes);
  const int64_t slices = std::min({DivideRoundingUp(rows, kThreads / lanes * kMinRowsPerThread),
                                   DivideRoundingUp(kBlocksThatFillAGpu, blocks), max_slices});
  return {lanes, static_cast<int>(blocks), static_cast<int>(slices)};
}

// The shared memory of SumOverRows.
using ThreadOctets = float[kOctet][kThreads];

// The sum of the octets of all threads whose index is equal to this one's modulo `lanes`, for the
// first `lanes` threads. The whole block must call it.
__device__ inline Octet SumOverRows(Octet octet, int lanes) {
  ThreadOctets& shared = SharedMemory<ThreadOctets>();
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kOctet; ++i) shared[i][Thread()] = octet[i];
  __syncthreads();
  for (int other = Thread() + lanes; Thread() < lanes && other < kThreads; other += lanes) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) octet[i] += shared[i][other];
  }
  return octet;
}

template <typename Source>
__global__ void ColumnSumKernel(int64_t rows, int columns, int lanes, Source source,
                                float* partials) {
  const int column = (static_cast<int>(blockIdx.x) * lanes + Thread() % lanes) * kOctet;
  const int64_t rows_at_once = kThreads / lanes;
  Octet sums = {};
  for (int64_t row = blockIdx.y * rows_at_once + Thread() / lanes; row < rows && column < columns;
       row += gridDim.y * rows_at_once) {
    Add(source(row, column, columns - column), sums);
  }
  sums = SumOverRows(sums, lanes);
  if (Thread() < lanes) {
    Store(sums, partials + int64_t{blockIdx.y} * columns + column, columns - column);
  }
}

// source(row, column, count) gives an octet, and is called once for each, so it may also write.
// `scratch` holds ColumnSumScratch floats.
template <typename Source>
cudaError_t LaunchColumnSums(cudaStream_t stream, int64_t rows, int columns, Source source,
                             float* scratch, float* sums) {
  const auto [lanes, column_blocks, slices] = SliceColumns(rows, columns);
  const cudaError_t error =
      Launch(ColumnSumKernel<Source>, {dim3(column_blocks, slices), sizeof(ThreadOctets)}, stream,
             rows, columns, lanes, source, scratch);
  return error != cudaSuccess ? error
                              : AddSlices(stream, slices, columns, columns, scratch, {sums});
}

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_COLUMN_SUMS_CUH_
