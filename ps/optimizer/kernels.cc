#include "ps/optimizer/kernels.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "common/fixed_point.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ps/optimizer/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

// Calls body(load, store) for each vector of `count` elements, the partial last one included, so
// that every element takes the same arithmetic. Lanes past the end read as zero.
template <typename Body>
HWY_INLINE void ForEachVector(size_t count, const Body& body) {
  const Floats d;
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

void AddInto(absl::Span<const float> values, absl::Span<float> sum) {
  ForEachVector(sum.size(), [&](auto load, auto store) HWY_ATTR {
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
  const Floats d;
  double total = 0;
  for (size_t first = 0; first < values.size(); first += kNormBlock) {
    auto squares = hn::Zero(d);
    ForEachVector(std::min<size_t>(kNormBlock, values.size() - first),
                  [&](auto load, auto) HWY_ATTR {
                    const auto x = load(values.data() + first);
                    squares = hn::MulAdd(x, x, squares);
                  });
    total += hn::ReduceSum(d, squares);
  }
  return total;
}

// Moves the moments `m` and `v` on by a gradient, and returns their quotient.
HWY_INLINE hn::Vec<Floats> AdvanceMoments(const AdamwCoefficients& c, hn::Vec<Floats> gradient,
                                          hn::Vec<Floats>& m, hn::Vec<Floats>& v) {
  const Floats d;
  const auto g = hn::Mul(gradient, hn::Set(d, c.gradient_scale));
  m = hn::MulAdd(hn::Sub(g, m), hn::Set(d, c.one_minus_beta1), m);
  v = hn::MulAdd(hn::Mul(g, hn::Set(d, c.one_minus_beta2)), g, hn::Mul(v, hn::Set(d, c.beta2)));
  return hn::Div(m, hn::MulAdd(hn::Sqrt(v), hn::Set(d, c.root_factor), hn::Set(d, c.eps)));
}

// By value, so that the compiler knows that no store changes a coefficient.
void AdamwUpdate(AdamwCoefficients c, absl::Span<const float> gradient,
                 AdamwArrays<const float> before, AdamwArrays<float> after) {
  const Floats d;
  ForEachVector(gradient.size(), [&](auto load, auto store) HWY_ATTR {
    auto m = load(before.first_moment);
    auto v = load(before.second_moment);
    const auto quotient = AdvanceMoments(c, load(gradient.data()), m, v);
    const auto decayed = hn::Mul(load(before.weights), hn::Set(d, c.decay));
    store(hn::NegMulAdd(hn::Set(d, c.step_size), quotient, decayed), after.weights);
    store(m, after.first_moment);
    store(v, after.second_moment);
  });
}

void SgdUpdate(SgdCoefficients c, absl::Span<const float> gradient, AdamwArrays<const float> before,
               AdamwArrays<float> after) {
  const Floats d;
  ForEachVector(gradient.size(), [&](auto load, auto store) HWY_ATTR {
    const auto w = load(before.weights);
    const auto g = hn::MulAdd(w, hn::Set(d, c.weight_decay),
                              hn::Mul(load(gradient.data()), hn::Set(d, c.gradient_scale)));
    const auto buffer = hn::MulAdd(load(before.first_moment), hn::Set(d, c.momentum), g);
    const auto direction = c.nesterov ? hn::MulAdd(buffer, hn::Set(d, c.momentum), g) : buffer;
    store(hn::NegMulAdd(hn::Set(d, c.lr), direction, w), after.weights);
    store(buffer, after.first_moment);
  });
}

SquaredNorms MeasureUpdate(AdamwCoefficients c, float weight_decay,
                           absl::Span<const float> gradient, AdamwArrays<const float> before) {
  const Floats d;
  SquaredNorms total;
  for (size_t first = 0; first < gradient.size(); first += kNormBlock) {
    auto weights = hn::Zero(d);
    auto directions = hn::Zero(d);
    ForEachVector(
        std::min<size_t>(kNormBlock, gradient.size() - first), [&](auto load, auto) HWY_ATTR {
          auto m = load(before.first_moment + first);
          auto v = load(before.second_moment + first);
          const auto w = load(before.weights + first);
          const auto quotient = AdvanceMoments(c, load(gradient.data() + first), m, v);
          const auto direction =
              hn::MulAdd(hn::Set(d, c.step_size), quotient, hn::Mul(w, hn::Set(d, weight_decay)));
          weights = hn::MulAdd(w, w, weights);
          directions = hn::MulAdd(direction, direction, directions);
        });
    total.weights += hn::ReduceSum(d, weights);
    total.direction += hn::ReduceSum(d, directions);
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
// many times slower. While this lives they count as zero.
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
                 AdamwArrays<const float> before, AdamwArrays<float> after) {
  [[maybe_unused]] const FlushSubnormals flush;
  HWY_DYNAMIC_DISPATCH(AdamwUpdate)(coefficients, gradient, before, after);
}

void SgdUpdate(const SgdCoefficients& coefficients, absl::Span<const float> gradient,
               AdamwArrays<const float> before, AdamwArrays<float> after) {
  [[maybe_unused]] const FlushSubnormals flush;
  HWY_DYNAMIC_DISPATCH(SgdUpdate)(coefficients, gradient, before, after);
}

SquaredNorms MeasureUpdate(const AdamwCoefficients& coefficients, float weight_decay,
                           absl::Span<const float> gradient, AdamwArrays<const float> before) {
  [[maybe_unused]] const FlushSubnormals flush;
  return HWY_DYNAMIC_DISPATCH(MeasureUpdate)(coefficients, weight_decay, gradient, before);
}

}  // namespace shoal
#endif  // HWY_ONCE
