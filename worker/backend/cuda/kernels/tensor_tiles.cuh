// The products of fused attention, on tensor cores.
//
// wmma does not say which lane holds which element of a fragment. So a warp's products go to a
// PATCH of shared memory, two 16x16 blocks one above the other, of which lane i reads and writes
// row i: a STRIP. The whole warp must call these functions, and the whole block LoadTile.
#ifndef WORKER_BACKEND_CUDA_KERNELS_TENSOR_TILES_CUH_
#define WORKER_BACKEND_CUDA_KERNELS_TENSOR_TILES_CUH_

#ifdef __CUDACC__
#include <mma.h>
#endif

#include <array>
#include <cstdint>
#include <type_traits>

#include "worker/backend/cuda/kernels/attention_head.cuh"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {

namespace wmma = nvcuda::wmma;

inline constexpr int kSide = 16;
inline constexpr int kPatchRows = 2 * kSide;
inline constexpr int kTensorTile = kWarps * kSide;

// bf16 needs compute capability 8.0. The worker does not ask it of an older GPU.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
template <typename T>
inline constexpr bool kTensorCoresTake = std::is_same_v<T, __half>;
#else
template <typename T>
inline constexpr bool kTensorCoresTake = true;
#endif

template <typename T, typename Layout>
using LeftFragment = wmma::fragment<wmma::matrix_a, kSide, kSide, kSide, T, Layout>;
template <typename T, typename Layout>
using RightFragment = wmma::fragment<wmma::matrix_b, kSide, kSide, kSide, T, Layout>;
using SumFragment = wmma::fragment<wmma::accumulator, kSide, kSide, kSide, float>;

// As wmma::load_matrix_sync, for a matrix in shared memory. In bf16 nvcc gives that function
// generic loads, which take several times the instructions of the ldmatrix that a load from .shared
// becomes.
template <typename Use, typename T, typename Layout>
__device__ void LoadOperand(wmma::fragment<Use, kSide, kSide, kSide, T, Layout>& fragment,
                            const T* matrix, int stride) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, __nv_bfloat16>) {
    // mma.h hands a fragment's storage to the same instruction as four registers, in this order.
    static_assert(sizeof(fragment) == 4 * sizeof(uint32_t));
    auto* const words = reinterpret_cast<uint32_t*>(&fragment);
    const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(matrix));
#define SHOAL_LOAD_OPERAND(kind)                                                      \
  asm volatile("wmma.load." kind ".m16n16k16.shared.bf16 {%0, %1, %2, %3}, [%4], %5;" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])       \
               : "r"(address), "r"(stride)                                            \
               : "memory")
    constexpr bool kLeft = std::is_same_v<Use, wmma::matrix_a>;
    constexpr bool kByRows = std::is_same_v<Layout, wmma::row_major>;
    if constexpr (kLeft && kByRows) SHOAL_LOAD_OPERAND("a.sync.aligned.row");
    if constexpr (kLeft && !kByRows) SHOAL_LOAD_OPERAND("a.sync.aligned.col");
    if constexpr (!kLeft && kByRows) SHOAL_LOAD_OPERAND("b.sync.aligned.row");
    if constexpr (!kLeft && !kByRows) SHOAL_LOAD_OPERAND("b.sync.aligned.col");
#undef SHOAL_LOAD_OPERAND
  } else {
    wmma::load_matrix_sync(fragment, matrix, stride);
  }
#else
  wmma::load_matrix_sync(fragment, matrix, stride);
#endif
}

// Rows are 16 bytes longer than their content, which puts eight of them in different banks.
template <typename T, int kRows, int kColumns>
struct alignas(32) PaddedRows {
  static constexpr int kStride = kColumns + 16 / sizeof(T);
  T rows[kRows][kStride];
};

// Tokens of one head.
template <typename T, int kSize>
using TensorTile = PaddedRows<T, kTensorTile, kSize>;
using Patch = PaddedRows<float, kPatchRows, kSide>;
// Takes the place of a Patch whose strips have all been read.
template <typename T>
using RoundedPatch = PaddedRows<T, kPatchRows, kSide>;

using Strip = std::array<Octet, kSide / kOctet>;
__device__ inline int StripBlock() { return Lane() / kSide; }
__device__ inline int StripRow() { return Lane() % kSide; }

// Loads the rows from `start` on, with zeros after the last row.
template <typename T, int kSize>
__device__ void LoadTile(Rows<const T> rows, int start, TensorTile<T, kSize>& tile) {
  constexpr int kThreadsPerRow = kSize / kOctet;
  constexpr int kRowsAtOnce = kThreads / kThreadsPerRow;
  constexpr int kRounds = kTensorTile / kRowsAtOnce;
  const int row = Thread() / kThreadsPerRow;
  const int column = Thread() % kThreadsPerRow * kOctet;
  Packed<T> packed[kRounds] = {};
#pragma unroll
  for (int i = 0; i < kRounds; ++i) {
    const int token = start + i * kRowsAtOnce + row;
    if (token < rows.count) packed[i] = FetchWhole(&rows.at(token, column));
  }
#pragma unroll
  for (int i = 0; i < kRounds; ++i) PutWhole(packed[i], &tile.rows[i * kRowsAtOnce + row][column]);
}

// A warp's 16 rows of its block's own tile, as one side of products with other tokens. Whichever
// side that is, a query has a row of the result and a key a column.
template <typename T, int kSize, bool kAreKeys>
class OwnRows {
 public:
  __device__ explicit OwnRows(const TensorTile<T, kSize>& tile) {
#pragma unroll
    for (int i = 0; i < kSize / kSide; ++i) {
      LoadOperand(fragments_[i], &tile.rows[Warp() * kSide][i * kSide], tile.kStride);
    }
  }

  // The dot products with the 32 rows of `others` from `first` on: 16 of them to a block.
  __device__ void Dots(const TensorTile<T, kSize>& others, int first, Patch& patch) const {
#pragma unroll
    for (int block = 0; block < 2; ++block) {
      SumFragment dots;
      wmma::fill_fragment(dots, 0.0F);
#pragma unroll
      for (int i = 0; i < kSize / kSide; ++i) {
        std::conditional_t<kAreKeys, Query, Key> other;
        LoadOperand(other, &others.rows[first + block * kSide][i * kSide], others.kStride);
        if constexpr (kAreKeys) {
          wmma::mma_sync(dots, other, fragments_[i], dots);
        } else {
          wmma::mma_sync(dots, fragments_[i], other, dots);
        }
      }
      wmma::store_matrix_sync(patch.rows[block * kSide], dots, Patch::kStride, wmma::mem_row_major);
    }
  }

 private:
  using Query = LeftFragment<T, wmma::row_major>;
  using Key = RightFragment<T, wmma::col_major>;

  std::conditional_t<kAreKeys, Key, Query> fragments_[kSize / kSide];
};

__device__ inline Strip ReadStrip(const Patch& patch) {
  return {Widen(FetchWhole(patch.rows[Lane()])), Widen(FetchWhole(patch.rows[Lane()] + kOctet))};
}

template <typename T>
__device__ const RoundedPatch<T>& WriteStrip(const Strip& strip, Patch& memory) {
  auto& patch = reinterpret_cast<RoundedPatch<T>&>(memory);
  PutWhole(Narrow<T>(strip[0]), patch.rows[Lane()]);
  PutWhole(Narrow<T>(strip[1]), patch.rows[Lane()] + kOctet);
  return patch;
}

// A result for each of a warp's own rows, summed in fp32.
template <typename T, int kSize, bool kAreKeys>
class OwnSums {
 public:
  __device__ OwnSums() {
#pragma unroll
    for (SumFragment& sum : sums_) wmma::fill_fragment(sum, 0.0F);
  }

  // Adds the 32 rows of `others` from `first` on, weighted by a patch that is laid out as
  // OwnRows::Dots leaves one.
  __device__ void Add(const RoundedPatch<T>& patch, const TensorTile<T, kSize>& others, int first) {
#pragma unroll
    for (int block = 0; block < 2; ++block) {
      LeftFragment<T, std::conditional_t<kAreKeys, wmma::col_major, wmma::row_major>> weights;
      LoadOperand(weights, patch.rows[block * kSide], patch.kStride);
#pragma unroll
      for (int i = 0; i < kSize / kSide; ++i) {
        RightFragment<T, wmma::row_major> rows;
        LoadOperand(rows, &others.rows[first + block * kSide][i * kSide], others.kStride);
        wmma::mma_sync(sums_[i], weights, rows, sums_[i]);
      }
    }
  }

  // Multiplies each 16 columns by the upper block of `patch`, element by element. Fragments of one
  // type share their layout, whatever it is.
  __device__ void Scale(const Patch& patch) {
    SumFragment factors;
    wmma::load_matrix_sync(factors, patch.rows[0], Patch::kStride, wmma::mem_row_major);
#pragma unroll
    for (SumFragment& sum : sums_) {
#pragma unroll
      for (int i = 0; i < SumFragment::num_elements; ++i) sum.x[i] *= factors.x[i];
    }
  }

  // Sets the warp's rows among those from `start` on. `factor` is that of the row StripRow().
  // Unless `column_sums` is null, sets its kSize floats to the sums over those rows, all of which
  // must then have the same factor.
  __device__ void Write(float factor, Rows<T> rows, int start, Patch& patch,
                        float* column_sums = nullptr) const {
    const int token = start + Warp() * kSide + StripRow();
    const int count = rows.count - start - Warp() * kSide;
#pragma unroll
    for (int i = 0; i < kSize / kSide; i += 2) {
      __syncwarp();
      wmma::store_matrix_sync(patch.rows[0], sums_[i], Patch::kStride, wmma::mem_row_major);
      wmma::store_matrix_sync(patch.rows[kSide], sums_[i + 1], Patch::kStride, wmma::mem_row_major);
      __syncwarp();
      if (column_sums != nullptr) {
        float sum = 0;
#pragma unroll
        for (int row = 0; row < kSide; ++row) {
          if (row < count) sum += patch.rows[StripBlock() * kSide + row][StripRow()];
        }
        column_sums[i * kSide + Lane()] = sum * factor;
      }
      if (token >= rows.count) continue;
      const Strip strip = ReadStrip(patch);
      T* const to = &rows.at(token, (i + StripBlock()) * kSide);
      PutWhole(Narrow<T>(Times(strip[0], Filled(factor))), to);
      PutWhole(Narrow<T>(Times(strip[1], Filled(factor))), to + kOctet);
    }
  }

 private:
  SumFragment sums_[kSize / kSide];
};

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_TENSOR_TILES_CUH_
