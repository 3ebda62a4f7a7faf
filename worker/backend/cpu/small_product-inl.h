// Products as small as one attention head's, where a call into oneDNN would cost more than the
// arithmetic.
#if defined(WORKER_BACKEND_CPU_SMALL_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WORKER_BACKEND_CPU_SMALL_PRODUCT_INL_H_
#undef WORKER_BACKEND_CPU_SMALL_PRODUCT_INL_H_
#else
#define WORKER_BACKEND_CPU_SMALL_PRODUCT_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "models/device.h"
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {

// c = (or +=) scale * a * b, where a is [rows, depth] and b is [depth, columns].
struct SmallProduct {
  int rows;
  int depth;
  int columns;
  Rows<const float> a;
  bool a_is_transposed = false;  // If so, `a` is stored as [depth, rows].
  Rows<const float> b;
  Rows<float> c;
  float scale = 1;
  WriteMode mode = WriteMode::kSet;
};

inline constexpr int kTileRows = 6;
// A tile is as wide as still leaves registers for a row of b.
inline constexpr int kTileVectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;

// Computes kTileRows rows of kVectors vectors, the first at `at`, in registers.
template <int kVectors, typename At>
HWY_INLINE void MultiplyTile(const SmallProduct& product, int first_row, At at) {
  const int64_t row_step = product.a_is_transposed ? 1 : product.a.stride;
  const int64_t depth_step = product.a_is_transposed ? product.a.stride : 1;
  const float* a[kTileRows];
  Vector sums[kTileRows][kVectors];
#pragma GCC unroll 6
  for (int r = 0; r < kTileRows; ++r) {
    // Rows beyond the last repeat it, and are not stored.
    a[r] = product.a.data + std::min(first_row + r, product.rows - 1) * row_step;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[r][v] = Splat(0);
  }
  for (int k = 0; k < product.depth; ++k) {
    Vector b[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) b[v] = at.Load(product.b[k] + v * kLanes);
#pragma GCC unroll 6
    for (int r = 0; r < kTileRows; ++r) {
      const Vector factor = Splat(a[r][k * depth_step]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(factor, b[v], sums[r][v]);
    }
  }
#pragma GCC unroll 6
  for (int r = 0; r < kTileRows; ++r) {
    if (first_row + r >= product.rows) break;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* const c = product.c[first_row + r] + v * kLanes;
      const Vector old = product.mode == WriteMode::kAdd ? at.Load(c) : Splat(0);
      at.Store(hn::MulAdd(sums[r][v], Splat(product.scale), old), c);
    }
  }
}

template <int kVectors, typename At>
HWY_NOINLINE void MultiplyColumns(const SmallProduct product, At at) {
  for (int row = 0; row < product.rows; row += kTileRows) MultiplyTile<kVectors>(product, row, at);
}

inline void Multiply(const SmallProduct& product) {
  int column = 0;
  for (; column + kTileVectors * kLanes <= product.columns; column += kTileVectors * kLanes) {
    MultiplyColumns<kTileVectors>(product, WholeVector{column});
  }
  if (column + 2 * kLanes <= product.columns) {
    MultiplyColumns<2>(product, WholeVector{column});
    column += 2 * kLanes;
  }
  ForEachVector(column, product.columns,
                [&](auto at) HWY_ATTR { MultiplyColumns<1>(product, at); });
}

}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WORKER_BACKEND_CPU_SMALL_PRODUCT_INL_H_
