#include "common/optimizer/host_kernels.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "common/optimizer/flush_subnormals.h"
#include "common/tensors/fixed_point.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "common/optimizer/host_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "common/optimizer/vector_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::HWY_NAMESPACE {  // NOLINT(google-readability-namespace-comments)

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
  return SumOfSquares(
      values.size(), [&](auto load, size_t first) HWY_ATTR { return load(values.data() + first); });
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
namespace shoal {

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
