#include <algorithm>

#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

__global__ void GatherRowsKernel(int rows, int columns, ConstValues table, const int32_t* indices,
                                 WriteMode mode, Values y) {
  ForEachOctet(rows, columns, [&](int64_t row, int column) {
    const int count = columns - column;
    const Values to = y + (row * columns + column);
    Octet octet = Load(table + (int64_t{indices[row]} * columns + column), count);
    if (mode == WriteMode::kAdd) Add(Load(to, count), octet);
    Store(octet, to, count);
  });
}

__global__ void SumRowsKernel(int rows, int columns, Lookup first, Lookup second, Lookup third,
                              Values y) {
  ForEachOctet(rows, columns, [&](int64_t row, int column) {
    const int count = columns - column;
    const auto load = [&](const Lookup& lookup) {
      return Load(lookup.table + int64_t{lookup.indices[row]} * columns + column, count);
    };
    Octet sums = load(first);
    Add(load(second), sums);
    Add(load(third), sums);
    Store(sums, y + (row * columns + column), count);
  });
}

// Scattering needs no atomics, and one index may have half of all rows, as a token type does. So
// rows are sorted by index and cut into equal pieces. The piece in which an index begins adds its
// part to the table; what spills into later pieces is summed there, and added by a last launch.

// Sorting takes time that is quadratic in the rows, so more rows go in several rounds.
constexpr int kRowsPerRound = 8192;
constexpr int kRowsPerPiece = 32;

struct SortedRows {
  int count;
  int32_t* rows;     // [count]
  int32_t* indices;  // [count] In ascending order.
  float* spills;     // [pieces, columns]

  constexpr int pieces() const { return static_cast<int>(DivideRoundingUp(count, kRowsPerPiece)); }
  __device__ int32_t FirstIndex(int64_t piece) const { return indices[piece * kRowsPerPiece]; }
  // Whether the piece begins with rows of `index` that an earlier piece has rows of too.
  __device__ bool Continues(int64_t piece, int32_t index) const {
    return piece > 0 && piece < pieces() && FirstIndex(piece) == index &&
           indices[piece * kRowsPerPiece - 1] == index;
  }
};

// A warp takes a row, and counts those that go before it.
__global__ void SortRowsKernel(const int32_t* indices, SortedRows sorted) {
  const auto row = static_cast<int>(WarpRow());
  if (row >= sorted.count) return;
  const int32_t index = indices[row];
  int before = 0;
#pragma unroll 4
  for (int other = Lane(); other < sorted.count; other += kLanes) {
    before += indices[other] < index + (other < row ? 1 : 0) ? 1 : 0;
  }
  const auto place = static_cast<int>(WarpSum(static_cast<float>(before)));
  if (Lane() != 0) return;
  sorted.rows[place] = row;
  sorted.indices[place] = index;
}

__device__ void AddToTable(Octet sums, Values table, int64_t index, int columns, int column) {
  const Values place = table + (index * columns + column);
  Add(Load(place, columns - column), sums);
  Store(sums, place, columns - column);
}

__global__ void AddPiecesKernel(int columns, ConstValues x, SortedRows sorted, Values table) {
  ForEachOctet(sorted.pieces(), columns, [&](int64_t piece, int column) {
    const int first = static_cast<int>(piece) * kRowsPerPiece;
    const int end = min(first + kRowsPerPiece, sorted.count);
    Octet sums = {};
    for (int i = first; i < end; ++i) {
      const int32_t index = sorted.indices[i];
      Add(Load(x + (int64_t{sorted.rows[i]} * columns + column), columns - column), sums);
      if (i + 1 < end && sorted.indices[i + 1] == index) continue;
      if (sorted.Continues(piece, index)) {
        Store(sums, sorted.spills + piece * columns + column, columns - column);
      } else {
        AddToTable(sums, table, index, columns, column);
      }
      sums = {};
    }
  });
}

// The first piece into which an index spills adds all its spills.
__global__ void AddSpillsKernel(int columns, SortedRows sorted, Values table) {
  ForEachOctet(sorted.pieces(), columns, [&](int64_t piece, int column) {
    const int32_t index = sorted.FirstIndex(piece);
    if (!sorted.Continues(piece, index) || sorted.Continues(piece - 1, index)) return;
    Octet sums = {};
    for (; sorted.Continues(piece, index); ++piece) {
      Add(Load(sorted.spills + piece * columns + column, columns - column), sums);
    }
    AddToTable(sums, table, index, columns, column);
  });
}

}  // namespace

cudaError_t GatherRows(cudaStream_t stream, int rows, int columns, ConstValues table,
                       const int32_t* indices, WriteMode mode, Values y) {
  return Launch(GatherRowsKernel, ThreadPerOctet(rows, columns), stream, rows, columns, table,
                indices, mode, y);
}

cudaError_t SumRows(cudaStream_t stream, int rows, int columns,
                    const std::array<Lookup, 3>& lookups, Values y) {
  return Launch(SumRowsKernel, ThreadPerOctet(rows, columns), stream, rows, columns, lookups[0],
                lookups[1], lookups[2], y);
}

int64_t ScatterScratch(int rows, int columns) {
  return 2 * kRowsPerRound +
         DivideRoundingUp(std::min(rows, kRowsPerRound), kRowsPerPiece) * columns;
}

cudaError_t ScatterAddRows(cudaStream_t stream, int rows, int columns, ConstValues x,
                           const int32_t* indices, float* scratch, Values table) {
  auto* const integers = reinterpret_cast<int32_t*>(scratch);
  cudaError_t error = cudaSuccess;
  for (int64_t first = 0; first < rows && error == cudaSuccess; first += kRowsPerRound) {
    const SortedRows sorted = {static_cast<int>(std::min<int64_t>(rows - first, kRowsPerRound)),
                               integers, integers + kRowsPerRound, scratch + 2 * kRowsPerRound};
    const Grid grid = ThreadPerOctet(sorted.pieces(), columns);
    error = Launch(SortRowsKernel, WarpPerRow(sorted.count), stream, indices + first, sorted);
    if (error != cudaSuccess) break;
    error = Launch(AddPiecesKernel, grid, stream, columns, x + first * columns, sorted, table);
    if (error == cudaSuccess) error = Launch(AddSpillsKernel, grid, stream, columns, sorted, table);
  }
  return error;
}

}  // namespace shoal::cuda::kernels
