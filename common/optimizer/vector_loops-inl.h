// What the Highway loops over tensors and over rows share. It is included once for each instruction
// set, after hwy/foreach_target.h.
#if defined(COMMON_OPTIMIZER_VECTOR_LOOPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef COMMON_OPTIMIZER_VECTOR_LOOPS_INL_H_
#undef COMMON_OPTIMIZER_VECTOR_LOOPS_INL_H_
#else
#define COMMON_OPTIMIZER_VECTOR_LOOPS_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include "common/optimizer/host_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

namespace hn = hwy::HWY_NAMESPACE;

// A norm is taken in this many interleaved sums, whatever the width of the machine's vectors.
constexpr size_t kPartialSums = 16;
using PartialSums = std::array<float, kPartialSums>;

#if HWY_NATIVE_FMA
using Floats = hn::CappedTag<float, kPartialSums>;

// a * b + c, rounded once.
HWY_INLINE hn::Vec<Floats> Fma(hn::Vec<Floats> a, hn::Vec<Floats> b, hn::Vec<Floats> c) {
  return hn::MulAdd(a, b, c);
}
#else
using Doubles = hn::CappedTag<double, kPartialSums>;
using Floats = hn::Rebind<float, Doubles>;

// a * b + c, rounded once, on a machine that has no such instruction. The product of two floats is
// exact as a double. An inexact sum is moved to its odd neighbour, from which the rounding to a
// float goes the way that it would go from the exact sum.
HWY_INLINE hn::Vec<Floats> Fma(hn::Vec<Floats> a, hn::Vec<Floats> b, hn::Vec<Floats> c) {
  const Doubles d;
  const hn::RebindToUnsigned<Doubles> bits;
  const auto product = hn::Mul(hn::PromoteTo(d, a), hn::PromoteTo(d, b));
  const auto addend = hn::PromoteTo(d, c);
  const auto sum = hn::Add(product, addend);
  const auto of_addend = hn::Sub(sum, product);
  const auto error = hn::Add(hn::Sub(product, hn::Sub(sum, of_addend)), hn::Sub(addend, of_addend));
  const auto overshoots = hn::ShiftRight<63>(hn::BitCast(bits, hn::Xor(sum, error)));
  const auto odd = hn::Or(hn::Sub(hn::BitCast(bits, sum), overshoots), hn::Set(bits, 1));
  const auto inexact = hn::Gt(hn::Abs(error), hn::Zero(d));  // False if the sum is not finite.
  return hn::DemoteTo(Floats(), hn::IfThenElse(inexact, hn::BitCast(d, odd), sum));
}
#endif

// Calls body(load, store) for each vector of `count` elements, the partial last one included, so
// that every element takes the same arithmetic. Lanes past the end read as zero.
template <typename Tag, typename Body>
HWY_INLINE void ForEachVector(Tag d, size_t count, const Body& body) {
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= count; i += lanes) {
    body([&](const float* from) HWY_ATTR { return hn::LoadU(d, from + i); },
         [&](auto vector, float* to) HWY_ATTR { hn::StoreU(vector, d, to + i); });
  }
  if (i == count) return;
  body([&](const float* from) HWY_ATTR { return hn::LoadN(d, from + i, count - i); },
       [&](auto vector, float* to) HWY_ATTR { hn::StoreN(vector, d, to + i, count - i); });
}

// Calls body(load, lane) for each vector, where `lane` is the first of the partial sums that its
// elements belong to: element i belongs to sum i % kPartialSums.
template <typename Body>
HWY_INLINE void ForEachVectorOfNorm(size_t count, const Body& body) {
  const Floats d;
  size_t i = 0;
  for (; i + kPartialSums <= count; i += kPartialSums) {
    HWY_UNROLL(4)
    for (size_t lane = 0; lane < kPartialSums; lane += hn::Lanes(d)) {
      body([&](const float* from) HWY_ATTR { return hn::LoadU(d, from + i + lane); }, lane);
    }
  }
  HWY_UNROLL(4)
  for (size_t lane = 0; lane < kPartialSums; lane += hn::Lanes(d)) {
    if (i + lane >= count) continue;
    body([&](const float* from)
             HWY_ATTR { return hn::LoadN(d, from + i + lane, count - i - lane); },
         lane);
  }
}

HWY_INLINE void AddSquares(hn::Vec<Floats> x, size_t lane, PartialSums& sums) {
  const Floats d;
  hn::StoreU(Fma(x, x, hn::LoadU(d, &sums[lane])), d, &sums[lane]);
}

// The order of these additions is part of every run's result. It is that in which Highway adds the
// lanes of a 512-bit vector.
HWY_INLINE float Total(const PartialSums& sums) {
  std::array<float, 4> across;
  for (size_t i = 0; i < 4; ++i) across[i] = (sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12]);
  return (across[0] + across[3]) + (across[1] + across[2]);
}

// Adds the squares of `count` values, block by block. vector(load, first) gives a vector of them,
// where `first` is the block's first element.
template <typename Vector>
HWY_INLINE double SumOfSquares(size_t count, const Vector& vector) {
  double total = 0;
  for (size_t first = 0; first < count; first += kNormBlock) {
    PartialSums squares = {};
    ForEachVectorOfNorm(std::min<size_t>(kNormBlock, count - first),
                        [&](auto load, size_t lane)
                            HWY_ATTR { AddSquares(vector(load, first), lane, squares); });
    total += Total(squares);
  }
  return total;
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // COMMON_OPTIMIZER_VECTOR_LOOPS_INL_H_
