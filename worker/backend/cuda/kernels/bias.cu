#include "worker/backend/cuda/kernels/column_sums.cuh"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

// Few columns a block, so that even a narrow matrix makes many blocks with short loops.
constexpr int kSliceColumns = 8;
using ThreadSums = float[kThreads];

__global__ void AddBiasKernel(int64_t rows, int columns, int64_t stride, ConstValues bias,
                              Values y) {
  ForEachOctet(rows, columns, [&](int64_t row, int column) {
    const Values place = y + (row * stride + column);
    Octet sums = Load(place, columns - column);
    Add(Load(bias + column, columns - column), sums);
    Store(sums, place, columns - column);
  });
}

__global__ void AddSlicesKernel(int slices, int columns, int64_t stride, const float* partials,
                                SliceSums all_sums) {
  float* sums = all_sums.first;
  if (blockIdx.y > 0) sums = blockIdx.y == 1 ? all_sums.second : all_sums.third;
  if (sums == nullptr) return;
  partials += int64_t{blockIdx.y} * columns;
  const int column = static_cast<int>(blockIdx.x) * kSliceColumns + Thread() % kSliceColumns;
  float sum = 0;
  if (column < columns) {
#pragma unroll 8
    for (int slice = Thread() / kSliceColumns; slice < slices; slice += kThreads / kSliceColumns) {
      sum += partials[slice * stride + column];
    }
  }
  ThreadSums& shared = SharedMemory<ThreadSums>();
  shared[Thread()] = sum;
  __syncthreads();
  if (Thread() >= kSliceColumns || column >= columns) return;
  for (int other = Thread() + kSliceColumns; other < kThreads; other += kSliceColumns) {
    sum += shared[other];
  }
  sums[column] += sum;
}

template <typename T>
struct StoredRows {
  const T* x;
  int64_t stride;

  __device__ Octet operator()(int64_t row, int column, int count) const {
    return Load(x + row * stride + column, count);
  }
};

}  // namespace

cudaError_t AddBias(cudaStream_t stream, int64_t rows, int columns, int64_t stride,
                    ConstValues bias, Values y) {
  return Launch(AddBiasKernel, ThreadPerOctet(rows, columns), stream, rows, columns, stride, bias,
                y);
}

cudaError_t AddSlices(cudaStream_t stream, int slices, int columns, int64_t stride,
                      const float* partials, SliceSums sums) {
  int vectors = 0;
  if (sums.first != nullptr) vectors = 1;
  if (sums.second != nullptr) vectors = 2;
  if (sums.third != nullptr) vectors = 3;
  if (vectors == 0) return cudaSuccess;
  const Grid grid = {dim3(DivideRoundingUp(columns, kSliceColumns), vectors), sizeof(ThreadSums)};
  return Launch(AddSlicesKernel, grid, stream, slices, columns, stride, partials, sums);
}

int64_t ColumnSumScratch(int64_t rows, int columns) {
  return int64_t{SliceColumns(rows, columns).slices} * columns;
}

cudaError_t AddColumnSums(cudaStream_t stream, int64_t rows, int columns, int64_t stride,
                          ConstValues x, float* scratch, float* sums) {
  return WithType(x, [&]<typename T>(const T* typed) {
    return LaunchColumnSums(stream, rows, columns, StoredRows<T>{typed, stride}, scratch, sums);
  });
}

}  // namespace shoal::cuda::kernels
