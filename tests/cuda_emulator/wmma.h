// Stands in for mma.h: 16x16x16 products of 16-bit matrices, summed in fp32.
//
// The manual leaves open which lane holds which element of a sum, so here they are scrambled. A
// lane reads before it meets its warp and writes after, so that no load or store serves as the
// __syncwarp that a kernel has left out.
#ifndef TESTS_CUDA_EMULATOR_WMMA_H_
#define TESTS_CUDA_EMULATOR_WMMA_H_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstdint>
#include <type_traits>

#include "tests/cuda_emulator/grid.h"
#include "tests/cuda_emulator/machine.h"

namespace shoal::emulator {

inline constexpr int kFragmentSide = 16;
// A lane's sums are where two rows cross four columns.
inline int SumRow(int i) { return (LaneIndex() % 8 * 2 + i) * 5 % kFragmentSide; }
inline int SumColumn(int i) { return ((LaneIndex() / 8 * 4 + i) * 7 + 3) % kFragmentSide; }

inline void MeetAtMatrix(const void* matrix, size_t stride_bytes) {
  const auto address = reinterpret_cast<uintptr_t>(matrix);
  Require(address % 32 == 0, "a matrix of wmma is not aligned to 32 bytes");
  Require(stride_bytes % 16 == 0, "the stride of a matrix of wmma is not a multiple of 16 bytes");
  const auto& addresses = SyncWarp(0xFFFFFFFF, address, __LINE__);
  Require(addresses[0] == address, "lanes of a warp gave wmma different matrices");
}

}  // namespace shoal::emulator

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major };

// The rows of a left matrix, or the columns of a right one, that the lane's sums need.
template <typename Use, int kM, int kN, int kK, typename T, typename Layout = void>
struct fragment {
  static_assert(kM == 16 && kN == 16 && kK == 16 && sizeof(T) == 2,
                "this fragment is not emulated");
  std::array<std::array<float, kK>, std::is_same_v<Use, matrix_a> ? 2 : 4> lines;
};

template <>
struct fragment<accumulator, 16, 16, 16, float> {
  static constexpr int num_elements = 8;
  float x[num_elements];
};
using EmulatedSums = fragment<accumulator, 16, 16, 16, float>;

inline void fill_fragment(EmulatedSums& sums, float value) {
  for (float& sum : sums.x) sum = value;
}

template <typename Use, typename T, typename Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, T, Layout>& to, const T* matrix, size_t stride) {
  namespace emulator = shoal::emulator;
  constexpr bool kLeft = std::is_same_v<Use, matrix_a>;
  constexpr bool kLinesAreDense = kLeft == std::is_same_v<Layout, row_major>;
  if (!std::is_same_v<T, __half> && emulator::LaneIndex() == 0) {
    emulator::Require(emulator::HasAmpere(), "wmma in bf16 needs compute capability 8.0");
  }
  for (int i = 0; i < std::ssize(to.lines); ++i) {
    const size_t line = kLeft ? emulator::SumRow(i) : emulator::SumColumn(i);
    for (size_t k = 0; k < to.lines[i].size(); ++k) {
      to.lines[i][k] =
          static_cast<float>(matrix[kLinesAreDense ? line * stride + k : k * stride + line]);
    }
  }
  emulator::MeetAtMatrix(matrix, stride * sizeof(T));
}

inline void load_matrix_sync(EmulatedSums& to, const float* matrix, size_t stride,
                             layout_t /*layout*/) {
  namespace emulator = shoal::emulator;
  for (int i = 0; i < EmulatedSums::num_elements; ++i) {
    to.x[i] = matrix[emulator::SumRow(i % 2) * stride + emulator::SumColumn(i / 2)];
  }
  emulator::MeetAtMatrix(matrix, stride * sizeof(float));
}

inline void store_matrix_sync(float* matrix, const EmulatedSums& from, size_t stride,
                              layout_t /*layout*/) {
  namespace emulator = shoal::emulator;
  emulator::MeetAtMatrix(matrix, stride * sizeof(float));
  for (int i = 0; i < EmulatedSums::num_elements; ++i) {
    matrix[emulator::SumRow(i % 2) * stride + emulator::SumColumn(i / 2)] = from.x[i];
  }
}

template <typename T, typename LeftLayout, typename RightLayout>
void mma_sync(EmulatedSums& result, const fragment<matrix_a, 16, 16, 16, T, LeftLayout>& left,
              const fragment<matrix_b, 16, 16, 16, T, RightLayout>& right,
              const EmulatedSums& before) {
  for (int i = 0; i < EmulatedSums::num_elements; ++i) {
    float sum = 0;
    for (int k = 0; k < shoal::emulator::kFragmentSide; ++k) {
      sum += left.lines[i % 2][k] * right.lines[i / 2][k];
    }
    result.x[i] = before.x[i] + sum;
  }
}

}  // namespace nvcuda::wmma
// NOLINTEND(readability-identifier-naming)

#endif  // TESTS_CUDA_EMULATOR_WMMA_H_
