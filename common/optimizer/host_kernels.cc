#include "common/optimizer/host_kernels.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "common/tensors/fixed_point.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/optimizer/host_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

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

void AddInto(absl::Span<const float> values, absl::Span<float> sum) {
  ForEachVector(hn::ScalableTag<float>(), sum.size(), [&](auto load, auto store) HWY_ATTR {
    store(hn::Add(load(sum.data()), load(values.data())), sum.data());
  });
}

void AddIntegers(absl::Span<const int64_t> values, absl::Span<int64_t> sum) {
  const hn::ScalableTag<int64_t> d;
  for (size_t i = 0; i < sum.size(); i += hn::Lanes(d)) {
    const size_t left = sum.size() - i;
    hn::StoreN(hn::Add(hn::LoadN(d, &sum[i], left), hn::LoadN(d, &values[i], left)), d, &sum[i],
               left);
  }
}

// Plain C++, so that every instruction set rounds alike; the compiler vectorises it where it can.
void FixedPointToFloats(std::byte* values, size_t count) {
  constexpr size_t kBlock = 256;
  std::array<int64_t, kBlock> sums = {};
  std::array<float, kBlock> floats;
  for (size_t first = 0; first < count; first += kBlock) {
    const size_t size = std::min(kBlock, count - first);
    std::memcpy(sums.data(), values + first * sizeof(int64_t), size * sizeof(int64_t));
    for (size_t i = 0; i < kBlock; ++i) floats[i] = FromFixedPoint(sums[i]);
    std::memcpy(values + first * sizeof(float), floats.data(), size * sizeof(float));
  }
}

double SquaredNorm(absl::Span<const float> values) {
  double total = 0;
  for (size_t first = 0; first < values.size(); first += kNormBlock) {
    PartialSums squares = {};
    ForEachVectorOfNorm(std::min<size_t>(kNormBlock, values.size() - first),
                        [&](auto load, size_t lane)
                            HWY_ATTR { AddSquares(load(values.data() + first), lane, squares); });
    total += Total(squares);
  }
  return total;
}

// Moves the moments `m` and `v` on by a gradient, and returns their quotient.
HWY_INLINE hn::Vec<Floats> AdvanceMoments(const AdamwCoefficients& c, hn::Vec<Floats> gradient,
                                          hn::Vec<Floats>& m, hn::Vec<Floats>& v) {
  const Floats d;
  const auto g = hn::Mul(gradient, hn::Set(d, c.gradient_scale));
  m = Fma(hn::Sub(g, m), hn::Set(d, c.one_minus_beta1), m);
  v = Fma(hn::Mul(g, hn::Set(d, c.one_minus_beta2)), g, hn::Mul(v, hn::Set(d, c.beta2)));
  return hn::Div(m, Fma(hn::Sqrt(v), hn::Set(d, c.root_factor), hn::Set(d, c.eps)));
}

// The coefficients are passed by value, so that the compiler knows that no write changes them.
void AdamwUpdate(AdamwCoefficients c, absl::Span<const float> gradient,
                 HostArrays<const float> before, HostArrays<float> after) {
  const Floats d;
  ForEachVector(d, gradient.size(), [&](auto load, auto store) HWY_ATTR {
    auto m = load(before.first_moment);
    auto v = load(before.second_moment);
    const auto quotient = AdvanceMoments(c, load(gradient.data()), m, v);
    const auto decayed = hn::Mul(load(before.weights), hn::Set(d, c.decay));
    store(Fma(hn::Set(d, -c.step_size), quotient, decayed), after.weights);
    store(m, after.first_moment);
    store(v, after.second_moment);
  });
}

void SgdUpdate(SgdCoefficients c, absl::Span<const float> gradient, HostArrays<const float> before,
               HostArrays<float> after) {
  const Floats d;
  ForEachVector(d, gradient.size(), [&](auto load, auto store) HWY_ATTR {
    const auto w = load(before.weights);
    const auto g = Fma(w, hn::Set(d, c.weight_decay),
                       hn::Mul(load(gradient.data()), hn::Set(d, c.gradient_scale)));
    const auto buffer = Fma(load(before.first_moment), hn::Set(d, c.momentum), g);
    const auto direction = c.nesterov ? Fma(buffer, hn::Set(d, c.momentum), g) : buffer;
    store(Fma(hn::Set(d, -c.lr), direction, w), after.weights);
    store(buffer, after.first_moment);
  });
}

SquaredNorms MeasureUpdate(AdamwCoefficients c, absl::Span<const float> gradient,
                           HostArrays<const float> before) {
  const Floats d;
  SquaredNorms total;
  for (size_t first = 0; first < gradient.size(); first += kNormBlock) {
    PartialSums weights = {};
    PartialSums directions = {};
    ForEachVectorOfNorm(std::min<size_t>(kNormBlock, gradient.size() - first),
                        [&](auto load, size_t lane) HWY_ATTR {
                          auto m = load(before.first_moment + first);
                          auto v = load(before.second_moment + first);
                          const auto w = load(before.weights + first);
                          const auto quotient =
                              AdvanceMoments(c, load(gradient.data() + first), m, v);
                          const auto direction = Fma(hn::Set(d, c.step_size), quotient,
                                                     hn::Mul(w, hn::Set(d, c.weight_decay)));
                          AddSquares(w, lane, weights);
                          AddSquares(direction, lane, directions);
                        });
    total.weights += Total(weights);
    total.direction += Total(directions);
  }
  return total;
}

}  // namespace shoal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
#if HWY_ARCH_X86
#include <pmmintrin.h>
#endif

namespace shoal {
namespace {

// The moments of a rarely used embedding row decay into subnormal numbers, on which x86 cores are
// many times slower. While a FlushSubnormals lives, they count as zero.
class FlushSubnormals {
#if HWY_ARCH_X86
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace

HWY_EXPORT(AddInto);
HWY_EXPORT(AddIntegers);
HWY_EXPORT(FixedPointToFloats);
HWY_EXPORT(SquaredNorm);
HWY_EXPORT(AdamwUpdate);
HWY_EXPORT(SgdUpdate);
HWY_EXPORT(MeasureUpdate);

void AddInto(absl::Span<const float> values, absl::Span<float> sum) {
  HWY_DYNAMIC_DISPATCH(AddInto)(values, sum);
}

void AddInto(absl::Span<const int64_t> values, absl::Span<int64_t> sum) {
  HWY_DYNAMIC_DISPATCH(AddIntegers)(values, sum);
}

void FixedPointToFloats(std::byte* values, size_t count) {
  HWY_DYNAMIC_DISPATCH(FixedPointToFloats)(values, count);
}

double SquaredNorm(absl::Span<const float> values) {
  [[maybe_unused]] const FlushSubnormals flush;
  return HWY_DYNAMIC_DISPATCH(SquaredNorm)(values);
}

void AdamwUpdate(const AdamwCoefficients& coefficients, absl::Span<const float> gradient,
                 HostArrays<const float> before, HostArrays<float> after) {
  [[maybe_unused]] const FlushSubnormals flush;
  HWY_DYNAMIC_DISPATCH(AdamwUpdate)(coefficients, gradient, before, after);
}

void SgdUpdate(const SgdCoefficients& coefficients, absl::Span<const float> gradient,
               HostArrays<const float> before, HostArrays<float> after) {
  [[maybe_unused]] const FlushSubnormals flush;
  HWY_DYNAMIC_DISPATCH(SgdUpdate)(coefficients, gradient, before, after);
}

SquaredNorms MeasureUpdate(const AdamwCoefficients& coefficients, absl::Span<const float> gradient,
                           HostArrays<const float> before) {
  [[maybe_unused]] const FlushSubnormals flush;
  return HWY_DYNAMIC_DISPATCH(MeasureUpdate)(coefficients, gradient, before);
}

}  // namespace shoal
#endif  // HWY_ONCE
