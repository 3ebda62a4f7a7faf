// What all kernels are written with. Like every -inl.h, it is read once for each Highway target.
#if defined(WORKER_BACKEND_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef WORKER_BACKEND_CPU_VECTORS_INL_H_
#undef WORKER_BACKEND_CPU_VECTORS_INL_H_
#else
#define WORKER_BACKEND_CPU_VECTORS_INL_H_
#endif

#include <cmath>
#include <cstdint>
#include <limits>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr int kLanes = hn::MaxLanes(Floats());

HWY_INLINE Vector Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE float SumOf(Vector v) { return hn::ReduceSum(Floats(), v); }

// A matrix whose rows are `stride` apart.
template <typename Float>
struct Rows {
  Float* data;
  int64_t stride;

  Float* operator[](int64_t row) const { return data + row * stride; }
  Rows From(int64_t row) const { return {(*this)[row], stride}; }
};

// One vector's place within any number of arrays of the same length.
struct WholeVector {
  int64_t index;

  HWY_INLINE Vector Load(const float* array) const { return hn::LoadU(Floats(), array + index); }
  HWY_INLINE Vector LoadOr(float /*padding*/, const float* array) const { return Load(array); }
  HWY_INLINE void Store(Vector v, float* array) const { hn::StoreU(v, Floats(), array + index); }
};

// A vector's place at the arrays' end, beyond which nothing is touched. Load pads with zeros.
struct PartialVector {
  int64_t index;
  size_t lanes;

  HWY_INLINE Vector Load(const float* array) const {
    return hn::LoadN(Floats(), array + index, lanes);
  }
  HWY_INLINE Vector LoadOr(float padding, const float* array) const {
    return hn::LoadNOr(Splat(padding), Floats(), array + index, lanes);
  }
  HWY_INLINE void Store(Vector v, float* array) const {
    hn::StoreN(v, Floats(), array + index, lanes);
  }
};

// Covers [begin, end) by calling body(at) with WholeVectors and at most one PartialVector.
template <typename Body>
HWY_INLINE void ForEachVector(int64_t begin, int64_t end, const Body& body) {
  for (; begin + kLanes <= end; begin += kLanes) body(WholeVector{begin});
  if (begin < end) body(PartialVector{begin, static_cast<size_t>(end - begin)});
}

// Unlike hn::Exp, this keeps a NaN, and gives zero for the subnormals that slow some cores.
HWY_INLINE Vector Exp(Vector x) {
  const Vector floor = Splat(-80);
  return hn::IfThenElse(hn::Ge(x, floor), hn::Exp(Floats(), hn::Max(x, floor)),
                        hn::IfThenElseZero(hn::IsNaN(x), x));
}

// A softmax in two parts, whose sum is the logarithm of the sum of the exponentials.
struct SoftmaxTotal {
  float largest;
  float log_sum;
};

// Sets `y`, which may be `x` or null, to softmax(scale * x). `scale` is positive.
HWY_INLINE SoftmaxTotal Softmax(int count, float scale, const float* x, float* y) {
  const float lowest = -std::numeric_limits<float>::infinity();
  Vector maxima = Splat(lowest);
  ForEachVector(0, count,
                [&](auto at) HWY_ATTR { maxima = hn::Max(maxima, at.LoadOr(lowest, x)); });
  const float largest = hn::ReduceMax(Floats(), maxima);
  Vector sums = Splat(0);
  ForEachVector(0, count, [&](auto at) HWY_ATTR {
    const Vector power = Exp(hn::Mul(hn::Sub(at.LoadOr(lowest, x), Splat(largest)), Splat(scale)));
    sums = hn::Add(sums, power);
    if (y != nullptr) at.Store(power, y);
  });
  const float sum = SumOf(sums);
  if (y != nullptr) {
    const Vector inverse = Splat(1 / sum);
    ForEachVector(0, count, [&](auto at) HWY_ATTR { at.Store(hn::Mul(at.Load(y), inverse), y); });
  }
  return {largest * scale, std::log(sum)};
}

}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // WORKER_BACKEND_CPU_VECTORS_INL_H_
