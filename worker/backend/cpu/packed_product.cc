// A matrix product for AVX2, where oneDNN's falls to half its rate if rows are 4 KiB apart, as
// those of BERT are. A block of b is packed to stay in the second cache, while a few rows of a at a
// time pass over it from the first. Each sum runs in one order, however c is cut into tiles.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "worker/backend/cpu/kernels.h"
#include "worker/backend/cpu/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/packed_product.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Headers that are read once for each target must follow foreach_target.h.
#include "hwy/cache_control.h"
#include "worker/backend/cpu/transpose-inl.h"
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

// A tile's sums take 12 of the 16 registers.
constexpr int kTileRows = 6;
constexpr int kTileColumns = 2 * kLanes;
constexpr int kBlockDepth = 256;
constexpr int kMostBlockColumns = 256;
// So many rows of a transposed a are three whole cache lines of each stored row.
constexpr int kBandRows = 48;
constexpr int kBandPanel = kBlockDepth * kTileRows + kTileColumns;

struct alignas(64) Buffers {
  // One panel of [depth, kTileColumns] after the other.
  std::array<float, kBlockDepth * kMostBlockColumns> block;
  // One panel of [depth, kTileRows] after the other, each with room for a last whole vector.
  std::array<float, kBandRows / kTileRows * kBandPanel> band;
};

// A block takes half of the second cache, or of the smallest that a processor with AVX2 has.
int BlockColumns() {
  static const bool fits = sysconf(_SC_LEVEL2_CACHE_SIZE) >= 2 * int64_t{sizeof(Buffers::block)};
  return fits ? kMostBlockColumns : kMostBlockColumns / 2;
}

// Columns beyond the last are packed as zeros.
void PackBlock(Operand b, int depth, int columns, float* block) {
  const int whole = columns / kTileColumns * kTileColumns;
  if (whole < columns) std::fill_n(block + whole * depth, kTileColumns * depth, 0.0F);
  if (b.transposed) {
    for (int column = 0; column < columns; column += kTileColumns) {
      TransposeRows(std::min(kTileColumns, columns - column), depth,
                    {b.From(0, column).data, b.stride}, {block + column * depth, kTileColumns});
    }
    return;
  }
  // Several rows go together, because the panels lie a power of two apart and evict each other.
  constexpr int kTogether = 8;
  for (int first = 0; first < depth; first += kTogether) {
    const int last = std::min(depth, first + kTogether);
    for (int column = 0; column < columns; column += kTileColumns) {
      for (int k = first; k < last; ++k) {
        const float* const from = b.data + k * b.stride + column;
        float* const to = block + column * depth + k * kTileColumns;
        if (column < whole) {
          hn::Store(hn::LoadU(Floats(), from), Floats(), to);
          hn::Store(hn::LoadU(Floats(), from + kLanes), Floats(), to + kLanes);
        } else {
          std::copy_n(from, columns - whole, to);
        }
      }
    }
  }
}

// Packs up to kBandRows rows of a transposed a, and prefetches those that follow.
void PackBand(Operand a, int depth, int rows, float* band) {
  for (int k = 0; k < depth; ++k) {
    const float* const from = a.data + k * a.stride;
    for (int line = 0; line < kBandRows; line += kTileColumns) {
      hwy::Prefetch(from + kBandRows + line);
    }
    float* to = band + k * kTileRows;
    for (int row = 0; row < rows; row += kTileRows, to += kBandPanel) {
      const Vector values = row + kLanes <= rows ? hn::LoadU(Floats(), from + row)
                                                 : hn::LoadN(Floats(), from + row, rows - row);
      hn::StoreU(values, Floats(), to);
    }
  }
}

// Up to kTileRows rows of c, as wide as a block: c = start + a * block.
struct Strip {
  int rows;
  int depth;
  int columns;
  Rows<const float> a;
  const float* block;
  Rows<const float> start;  // Null stands for zeros.
  Rows<float> c;
};

// A row's next value of a lies kDepthStep further on: 1 in place, and kTileRows in a band.
template <int kRows, int kDepthStep>
HWY_NOINLINE void MultiplyStrip(const Strip strip) {
  const float* panel = strip.block;
  for (int column = 0; column < strip.columns; column += kTileColumns) {
    Vector left[kRows];
    Vector right[kRows];
    const float* a[kRows];
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      left[r] = right[r] = Splat(0);
      a[r] = kDepthStep == 1 ? strip.a[r] : strip.a.data + r;
      hwy::Prefetch(strip.c[r] + column);
    }
#pragma GCC unroll 4
    for (int64_t k = 0; k < strip.depth; ++k, panel += kTileColumns) {
      const Vector b_left = hn::Load(Floats(), panel);
      const Vector b_right = hn::Load(Floats(), panel + kLanes);
#pragma GCC unroll 6
      for (int r = 0; r < kRows; ++r) {
        const Vector factor = Splat(a[r][k * kDepthStep]);
        left[r] = hn::MulAdd(factor, b_left, left[r]);
        right[r] = hn::MulAdd(factor, b_right, right[r]);
      }
    }
    auto store = [&](auto at, Vector sum, int r) HWY_ATTR {
      at.Store(strip.start.data == nullptr ? sum : hn::Add(at.Load(strip.start[r]), sum),
               strip.c[r]);
    };
    const int lanes = strip.columns - column;
#pragma GCC unroll 6
    for (int r = 0; r < kRows; ++r) {
      if (lanes >= kTileColumns) {
        store(WholeVector{column}, left[r], r);
        store(WholeVector{column + kLanes}, right[r], r);
      } else {
        store(PartialVector{column, static_cast<size_t>(lanes)}, left[r], r);
        if (lanes <= kLanes) continue;
        store(PartialVector{column + kLanes, static_cast<size_t>(lanes - kLanes)}, right[r], r);
      }
    }
  }
}

template <int kDepthStep>
void MultiplyAnyStrip(Strip strip) {
  if (strip.rows == kTileRows) return MultiplyStrip<kTileRows, kDepthStep>(strip);
  for (;; strip.rows -= 2) {
    (strip.rows == 1 ? MultiplyStrip<1, kDepthStep> : MultiplyStrip<2, kDepthStep>)(strip);
    if (strip.rows <= 2) return;
    strip.a.data += 2 * (kDepthStep == 1 ? strip.a.stride : 1);
    if (strip.start.data != nullptr) strip.start = strip.start.From(2);
    strip.c = strip.c.From(2);
  }
}

// Adds the block of b whose corner is at `k` and `column` into all rows of c.
void MultiplyBlock(const Product& product, int k, int column, Buffers& buffers,
                   OnFinished on_finished) {
  const int depth = std::min(kBlockDepth, product.k - k);
  const int columns = std::min(BlockColumns(), product.n - column);
  PackBlock(product.b.From(k, column), depth, columns, buffers.block.data());
  const Rows<float> c{product.c + column, product.c_stride};
  for (int row = 0; row < product.m; row += kTileRows) {
    const Operand a = product.a.From(row, k);
    Strip strip{std::min(kTileRows, product.m - row),
                depth,
                columns,
                {a.data, a.stride},
                buffers.block.data(),
                {nullptr, 0},
                c.From(row)};
    if (k > 0 || product.mode == WriteMode::kAdd) {
      strip.start = {c[row], c.stride};
    } else if (product.bias != nullptr) {
      strip.start = {product.bias + column, 0};
    }
    if (a.transposed) {
      if (row % kBandRows == 0) {
        PackBand(a, depth, std::min(kBandRows, product.m - row), buffers.band.data());
      }
      strip.a.data = buffers.band.data() + row % kBandRows / kTileRows * kBandPanel;
      MultiplyAnyStrip<kTileRows>(strip);
    } else {
      MultiplyAnyStrip<1>(strip);
    }
    for (int r = 0; k + depth == product.k && r < strip.rows; ++r) on_finished(c[row + r], columns);
  }
}

bool MultiplyPackedKernel(const Product& product, OnFinished on_finished) {
  if (product.k == 0) return false;
  thread_local const auto buffers = std::make_unique_for_overwrite<Buffers>();
  for (int column = 0; column < product.n; column += BlockColumns()) {
    for (int k = 0; k < product.k; k += kBlockDepth) {
      MultiplyBlock(product, k, column, *buffers, on_finished);
    }
  }
  return true;
}

#else

bool MultiplyPackedKernel(const Product& /*product*/, OnFinished /*on_finished*/) { return false; }

#endif

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {

SHOAL_DISPATCH(MultiplyPacked);

}  // namespace shoal::cpu
#endif  // HWY_ONCE
