// The arithmetic of an x86 core whose FTZ and DAZ flags are set, as they are in the host's updates.
// Flushed uses the operations that keep subnormal numbers, which NVIDIA defines to the bit and
// nvcc never contracts. The GPU's own flushing is not defined at the edge of the normal range.
#ifndef WORKER_BACKEND_CUDA_KERNELS_FLUSHED_CUH_
#define WORKER_BACKEND_CUDA_KERNELS_FLUSHED_CUH_

#include <cuda_runtime_api.h>

#include <cfloat>
#include <cmath>

namespace shoal::cuda::kernels {

// A float that is not subnormal.
class Flushed {
 public:
  // A subnormal `value` becomes a zero of its sign.
  __device__ Flushed(float value)  // NOLINT(google-explicit-constructor)
      : value_(fabsf(value) < FLT_MIN ? copysignf(0, value) : value) {}

  __device__ float value() const { return value_; }

  // A difference below the normal range is exact, and a root is never there.
  __device__ friend Flushed Minus(Flushed a, Flushed b) { return __fsub_rn(a.value_, b.value_); }
  __device__ friend Flushed Root(Flushed a) { return {__fsqrt_rn(a.value_), AsItIs()}; }

  __device__ friend Flushed Product(Flushed a, Flushed b) {
    return Round([&](float scale) { return __fmul_rn(a.value_ * scale, b.value_); });
  }
  __device__ friend Flushed Quotient(Flushed a, Flushed b) {
    return Round([&](float scale) { return __fdiv_rn(a.value_ * scale, b.value_); });
  }
  // a * b + c, rounded once.
  __device__ friend Flushed MultiplyAdd(Flushed a, Flushed b, Flushed c) {
    return Round(
        [&](float scale) { return __fmaf_rn(a.value_ * scale, b.value_, c.value_ * scale); });
  }

 private:
  struct AsItIs {};
  __device__ Flushed(float value, AsItIs /*tag*/) : value_(value) {}

  // x86 rounds to 24 bits as if the exponent had no limit, and flushes what is then below FLT_MIN.
  // So x86 flushes some results which otherwise round up to FLT_MIN, and twice the result tells
  // them apart. `scaled(2)` can overflow only where the result needs no flushing.
  template <typename Scaled>
  __device__ static Flushed Round(const Scaled& scaled) {
    const float result = scaled(1);
    if (fabsf(result) == FLT_MIN && fabsf(scaled(2)) < 2 * FLT_MIN) return copysignf(0, result);
    return result;
  }

  float value_;
};

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_FLUSHED_CUH_
