#if defined(WORKER_BACKEND_CPU_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WORKER_BACKEND_CPU_TRANSPOSE_INL_H_
#undef WORKER_BACKEND_CPU_TRANSPOSE_INL_H_
#else
#define WORKER_BACKEND_CPU_TRANSPOSE_INL_H_
#endif

#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {

// to[c][r] = from[r][c], for 4 rows and 4 columns.
HWY_INLINE void TransposeSquare(Rows<const float> from, Rows<float> to) {
  const hn::Full128<float> four;
  const auto row0 = hn::LoadU(four, from[0]);
  const auto row1 = hn::LoadU(four, from[1]);
  const auto row2 = hn::LoadU(four, from[2]);
  const auto row3 = hn::LoadU(four, from[3]);
  const auto even_left = hn::InterleaveLower(four, row0, row2);
  const auto odd_left = hn::InterleaveLower(four, row1, row3);
  const auto even_right = hn::InterleaveUpper(four, row0, row2);
  const auto odd_right = hn::InterleaveUpper(four, row1, row3);
  hn::StoreU(hn::InterleaveLower(four, even_left, odd_left), four, to[0]);
  hn::StoreU(hn::InterleaveUpper(four, even_left, odd_left), four, to[1]);
  hn::StoreU(hn::InterleaveLower(four, even_right, odd_right), four, to[2]);
  hn::StoreU(hn::InterleaveUpper(four, even_right, odd_right), four, to[3]);
}

// to[c][r] = from[r][c]. It reads all rows side by side, so there should be few.
HWY_INLINE void TransposeRows(int rows, int columns, Rows<const float> from, Rows<float> to) {
  const int whole_rows = rows / 4 * 4;
  const int whole_columns = columns / 4 * 4;
  // A cache line of each row at a time, since rows far apart evict each other.
  constexpr int kLine = 16;
  for (int first = 0; first < whole_columns; first += kLine) {
    for (int r = 0; r < whole_rows; r += 4) {
      for (int c = first; c < first + kLine && c < whole_columns; c += 4) {
        TransposeSquare({from[r] + c, from.stride}, {to[c] + r, to.stride});
      }
    }
  }
  for (int r = 0; r < rows; ++r) {
    for (int c = r < whole_rows ? whole_columns : 0; c < columns; ++c) to[c][r] = from[r][c];
  }
}

}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WORKER_BACKEND_CPU_TRANSPOSE_INL_H_
