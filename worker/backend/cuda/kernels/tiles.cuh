// The two products that plain attention is made of, for tiles of 32 rows of any width.
//
// A block holds a 32x32 matrix in registers: a warp has kRowsPerWarp neighbouring rows of it, and a
// lane has one column of those. All threads of the block must call these functions.
#ifndef WORKER_BACKEND_CUDA_KERNELS_TILES_CUH_
#define WORKER_BACKEND_CUDA_KERNELS_TILES_CUH_

#include <array>
#include <cstdint>

#include "worker/backend/cuda/kernels/attention_head.cuh"
#include "worker/backend/cuda/kernels/launch.cuh"

namespace shoal::cuda::kernels {

inline constexpr int kTile = kLanes;
inline constexpr int kRowsPerWarp = kTile / kWarps;

// One thread's part of the block's matrix. Element i is at row TileRow(i) and column Lane().
using Fragment = std::array<float, kRowsPerWarp>;
__device__ inline int TileRow(int i) { return Warp() * kRowsPerWarp + i; }

// The shared memory that a kernel using this file must be launched with.
struct TileMemory {
  float left[kTile][kTile];
  float right[kTile][kTile + 1];  // Lanes read down a column; the extra one parts their banks.
  float matrix[kTile][kTile];
};

// Returns left * right^T, with zeros where either tile has no row.
__device__ inline Fragment Dots(Rows<const float> left, Rows<const float> right) {
  TileMemory& shared = SharedMemory<TileMemory>();
  Fragment dots = {};
  for (int start = 0; start < left.width; start += kTile) {
    __syncthreads();  // Others may still be reading the previous columns.
    const int column = start + Lane();
#pragma unroll
    for (int i = 0; i < kRowsPerWarp; ++i) {
      const int row = TileRow(i);
      const bool inside = column < left.width;
      shared.left[row][Lane()] = inside && row < left.count ? left.at(row, column) : 0;
      shared.right[row][Lane()] = inside && row < right.count ? right.at(row, column) : 0;
    }
    __syncthreads();
    const int columns = min(left.width - start, kTile);
    for (int k = 0; k < columns; ++k) {
      const float value = shared.right[Lane()][k];
#pragma unroll
      for (int i = 0; i < kRowsPerWarp; ++i) dots[i] += shared.left[TileRow(i)][k] * value;
    }
  }
  return dots;
}

// result = (or +=) matrix * rows. An element of `result` always belongs to the same thread, so
// calls can add to it one after another, and its width is not bound by registers.
__device__ inline void Multiply(const Fragment& matrix, Rows<const float> rows, bool add,
                                Rows<float> result) {
  TileMemory& shared = SharedMemory<TileMemory>();
  __syncwarp();  // Other lanes may still be reading the previous matrix.
#pragma unroll
  for (int i = 0; i < kRowsPerWarp; ++i) shared.matrix[TileRow(i)][Lane()] = matrix[i];
  __syncwarp();
  for (int column = Lane(); column < rows.width; column += kLanes) {
    Fragment sums = {};
    for (int k = 0; k < rows.count; ++k) {
      const float value = rows.at(k, column);
#pragma unroll
      for (int i = 0; i < kRowsPerWarp; ++i) sums[i] += shared.matrix[TileRow(i)][k] * value;
    }
#pragma unroll
    for (int i = 0; i < kRowsPerWarp; ++i) {
      if (TileRow(i) >= result.count) continue;
      float& element = result.at(TileRow(i), column);
      element = add ? element + sums[i] : sums[i];
    }
  }
}

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_TILES_CUH_
