#include <algorithm>
#include <cstdint>

#include "worker/backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/rows.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Headers that are read once for each target must follow foreach_target.h.
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

// Threads that share out columns keep to their own cache lines, and add rows in one order.
constexpr int kColumnGrain = 64;

void GatherRowsKernel(Threads threads, int rows, int columns, const float* table,
                      const int32_t* indices, WriteMode mode, float* y) {
  const bool adds = mode == WriteMode::kAdd;
  threads.Split(rows, 1, int64_t{rows} * columns, [&](int64_t begin, int64_t end) HWY_ATTR {
    if (columns == 1) {
      // Partial vectors would make each load wait for the store before it.
      for (int64_t r = begin; r < end; ++r) y[r] = table[indices[r]] + (adds ? y[r] : -0.0F);
      return;
    }
    for (int64_t r = begin; r < end; ++r) {
      const float* const from = table + int64_t{indices[r]} * columns;
      float* const to = y + r * columns;
      ForEachVector(0, columns, [&](auto at) HWY_ATTR {
        at.Store(adds ? hn::Add(at.Load(to), at.Load(from)) : at.Load(from), to);
      });
    }
  });
}

void ScatterAddRowsKernel(Threads threads, int rows, int columns, const float* x,
                          const int32_t* indices, float* table) {
  const int64_t work = int64_t{rows} * columns;
  threads.Split(columns, kColumnGrain, work, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t r = 0; r < rows; ++r) {
      const float* const from = x + r * columns;
      float* const to = table + int64_t{indices[r]} * columns;
      ForEachVector(begin, end,
                    [&](auto at) HWY_ATTR { at.Store(hn::Add(at.Load(to), at.Load(from)), to); });
    }
  });
}

void AddColumnSumsKernel(Threads threads, int rows, int columns, const float* x,
                         const float* factors, float* sums) {
  if (sums == nullptr) return;
  // The prefetcher can follow this many rows at a time.
  constexpr int kRowsAtOnce = 8;
  const int64_t work = int64_t{rows} * columns;
  threads.Split(columns, kColumnGrain, work, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      const int64_t last = std::min<int64_t>(first + kRowsAtOnce, rows);
      ForEachVector(begin, end, [&](auto at) HWY_ATTR {
        Vector sum = Splat(0);
        for (int64_t r = first; r < last; ++r) {
          const Vector factor = factors == nullptr ? Splat(1) : at.Load(factors + r * columns);
          sum = hn::MulAdd(at.Load(x + r * columns), factor, sum);
        }
        at.Store(hn::Add(at.Load(sums), sum), sums);
      });
    }
  });
}

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {

SHOAL_DISPATCH(GatherRows);
SHOAL_DISPATCH(ScatterAddRows);
SHOAL_DISPATCH(AddColumnSums);

}  // namespace shoal::cpu
#endif  // HWY_ONCE
