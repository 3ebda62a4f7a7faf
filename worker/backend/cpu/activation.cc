#include <array>
#include <cstdint>
#include <numbers>

#include "worker/backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/activation.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Headers that are read once for each target must follow foreach_target.h.
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

struct ValueAndSlope {
  Vector value;
  Vector slope;
};

// x * Phi(x), Phi being the normal distribution function. Its tail is Phi(-|x|) = exp(-x^2 / 2) *
// t * p(t), where t = 1 / (1 + 0.3125 |x|). The polynomial p interpolates that at ten Chebyshev
// nodes of t for |x| up to 13, and is within 1.2e-7 of it, relatively, as evaluated here.
HWY_INLINE ValueAndSlope Gelu(Vector x) {
  constexpr std::array kCoefficients = {-0.0174270216F, 0.0828595981F, -0.131204933F, 0.0481879599F,
                                        0.0187854338F,  0.0443238392F, 0.0938793048F, 0.111092187F,
                                        0.124842867F,   0.124660745F};
  constexpr float kDensityAtZero = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const Vector t = hn::Div(Splat(1), hn::MulAdd(hn::Abs(x), Splat(0.3125F), Splat(1)));
  Vector p = Splat(kCoefficients[0]);
#pragma GCC unroll 10
  for (size_t i = 1; i < kCoefficients.size(); ++i) p = hn::MulAdd(p, t, Splat(kCoefficients[i]));
  const Vector bell = Exp(hn::Mul(hn::Mul(x, Splat(-0.5F)), x));
  const Vector tail = hn::Mul(hn::Mul(p, t), bell);
  const Vector phi = hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail));
  return {hn::Mul(x, phi), hn::MulAdd(hn::Mul(x, Splat(kDensityAtZero)), bell, phi)};
}

HWY_INLINE ValueAndSlope Tanh(Vector x) {
  const Vector y = hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(Floats(), x));
  return {y, hn::NegMulAdd(y, y, Splat(1))};
}

// x * (1 + tanh(u)) / 2, where u = sqrt(2 / pi) * (x + 0.044715 x^3). That is x times the logistic
// function of 2u, which does not cancel for negative x.
HWY_INLINE ValueAndSlope GeluTanh(Vector x) {
  constexpr float kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr float kCubic = 0.044715F * kLinear;
  const Vector square = hn::Mul(x, x);
  const Vector z = hn::Mul(x, hn::MulAdd(square, Splat(kCubic), Splat(kLinear)));
  const Vector z_slope = hn::MulAdd(square, Splat(3 * kCubic), Splat(kLinear));
  const Vector power = Exp(hn::Neg(hn::Abs(z)));
  const Vector upper = hn::Div(Splat(1), hn::Add(Splat(1), power));
  const Vector lower = hn::Mul(power, upper);
  const Vector gate = hn::IfThenElse(hn::Lt(x, Splat(0)), lower, upper);
  return {hn::Mul(x, gate), hn::MulAdd(hn::Mul(hn::Mul(upper, lower), x), z_slope, gate)};
}

HWY_INLINE ValueAndSlope Relu(Vector x) {
  const auto off = hn::Le(x, Splat(0));
  return {hn::IfThenZeroElse(off, x), hn::IfThenZeroElse(off, Splat(1))};
}

// Forward sets `out` to the value; backward multiplies it by the slope.
enum class Direction { kForward, kBackward };

template <Direction kDirection, ValueAndSlope (*kFunction)(Vector)>
void Map(Threads threads, int64_t count, const float* x, float* out) {
  threads.Split(count, kLanes, count, [x, out](int64_t begin, int64_t end) HWY_ATTR {
    ForEachVector(begin, end, [x, out](auto at) HWY_ATTR {
      const ValueAndSlope y = kFunction(at.Load(x));
      at.Store(kDirection == Direction::kForward ? y.value : hn::Mul(at.Load(out), y.slope), out);
    });
  });
}

template <Direction kDirection>
void Activate(Threads threads, Activation activation, int64_t count, const float* x, float* out) {
  switch (activation) {
    case Activation::kGelu:
      return Map<kDirection, Gelu>(threads, count, x, out);
    case Activation::kGeluTanh:
      return Map<kDirection, GeluTanh>(threads, count, x, out);
    case Activation::kRelu:
      return Map<kDirection, Relu>(threads, count, x, out);
    case Activation::kTanh:
      return Map<kDirection, Tanh>(threads, count, x, out);
  }
}

void ActivationForwardKernel(Threads threads, Activation activation, int64_t count, const float* x,
                             float* y) {
  Activate<Direction::kForward>(threads, activation, count, x, y);
}

void ActivationBackwardKernel(Threads threads, Activation activation, int64_t count, const float* x,
                              float* gradient) {
  Activate<Direction::kBackward>(threads, activation, count, x, gradient);
}

void CrossEntropyKernel(Threads threads, int rows, int classes, const float* logits,
                        const int32_t* labels, float smoothing, float* losses, float* d_logits) {
  const float spread = smoothing / static_cast<float>(classes);
  threads.Split(rows, 1, int64_t{rows} * classes, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t r = begin; r < end; ++r) {
      const float* const row = logits + r * classes;
      float* const d_row = d_logits == nullptr ? nullptr : d_logits + r * classes;
      const float labelled = row[labels[r]];  // Read first: `d_row` may overwrite it.
      Vector leads = Splat(0);
      if (smoothing > 0) {
        ForEachVector(0, classes, [&](auto at) HWY_ATTR {
          leads = hn::Add(leads, hn::Sub(Splat(labelled), at.LoadOr(labelled, row)));
        });
      }
      const SoftmaxTotal total = Softmax(classes, 1, row, d_row);
      losses[r] = (total.largest - labelled) + total.log_sum + spread * SumOf(leads);
      if (d_row == nullptr) continue;
      const float at_label = (d_row[labels[r]] - 1) + (smoothing - spread);
      for (int c = 0; smoothing > 0 && c < classes; ++c) d_row[c] -= spread;
      d_row[labels[r]] = at_label;
    }
  });
}

void AddKernel(Threads threads, int64_t count, const float* x, float* y) {
  threads.Split(count, kLanes, count, [&](int64_t begin, int64_t end) HWY_ATTR {
    ForEachVector(begin, end,
                  [&](auto at) HWY_ATTR { at.Store(hn::Add(at.Load(x), at.Load(y)), y); });
  });
}

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {

SHOAL_DISPATCH(ActivationForward);
SHOAL_DISPATCH(ActivationBackward);
SHOAL_DISPATCH(CrossEntropy);
SHOAL_DISPATCH(Add);

}  // namespace shoal::cpu
#endif  // HWY_ONCE
