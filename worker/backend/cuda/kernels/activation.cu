#include "worker/backend/cuda/kernels/column_sums.cuh"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

constexpr float kInverseSqrt2 = 0.70710678F;
constexpr float kInverseSqrt2Pi = 0.39894228F;
constexpr float kSqrt2OverPi = 0.79788456F;
constexpr float kGeluCubic = 0.044715F;

__device__ float NormalCdf(float x) { return 0.5F * (1 + erff(x * kInverseSqrt2)); }
__device__ float GeluTanh(float x) { return tanhf(kSqrt2OverPi * (x + kGeluCubic * x * x * x)); }

__device__ float Value(Activation activation, float x) {
  switch (activation) {
    case Activation::kGelu:
      return x * NormalCdf(x);
    case Activation::kGeluTanh:
      return 0.5F * x * (1 + GeluTanh(x));
    case Activation::kRelu:
      return x < 0 ? 0 : x;  // Unlike fmaxf, keeps a NaN, so that the step is skipped.
    case Activation::kTanh:
      return tanhf(x);
  }
  return NAN;
}

__device__ float InputGradient(Activation activation, float x, float d_y) {
  switch (activation) {
    case Activation::kGelu:
      return d_y * (NormalCdf(x) + x * kInverseSqrt2Pi * expf(-0.5F * x * x));
    case Activation::kGeluTanh: {
      const float t = GeluTanh(x);
      return d_y * 0.5F * (1 + t + x * (1 - t * t) * kSqrt2OverPi * (1 + 3 * kGeluCubic * x * x));
    }
    case Activation::kRelu:
      return x <= 0 ? 0 : d_y;
    case Activation::kTanh: {
      const float t = tanhf(x);
      return d_y * (1 - t * t);
    }
  }
  return NAN;
}

// Calls set(activation, i) for each element of an octet. Choosing outside the loop leaves eight
// independent chains of arithmetic for the scheduler.
template <typename Set>
__device__ void ForEachElement(Activation activation, const Set& set) {
  const auto run = [&](Activation constant) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) set(constant, i);
  };
  if (activation == Activation::kGelu) return run(Activation::kGelu);
  if (activation == Activation::kGeluTanh) return run(Activation::kGeluTanh);
  if (activation == Activation::kRelu) return run(Activation::kRelu);
  run(Activation::kTanh);
}

template <typename T>
__global__ void ActivationForwardKernel(Activation activation, int64_t count, const T* x, T* y) {
  ForEachOctet(count, [&](int64_t first) {
    Octet octet = Load(x + first, count - first);
    ForEachElement(activation, [&](Activation kind, int i) { octet[i] = Value(kind, octet[i]); });
    Store(octet, y + first, count - first);
  });
}

// Turns an octet of d_y into d_x, and returns that.
template <typename T>
struct ActivationSlopes {
  const T* x;
  T* gradient;
  int64_t stride;
  Activation activation;

  __device__ Octet operator()(int64_t row, int64_t column, int64_t count) const {
    const int64_t first = row * stride + column;
    const Packed<T> packed = Fetch(x + first, count);
    Octet slopes = Load(gradient + first, count);
    const Octet inputs = Widen(packed);
    ForEachElement(activation, [&](Activation kind, int i) {
      slopes[i] = InputGradient(kind, inputs[i], slopes[i]);
    });
    Store(slopes, gradient + first, count);
    return slopes;
  }
};

template <typename T>
__global__ void ActivationBackwardKernel(int64_t count, ActivationSlopes<T> slopes) {
  ForEachOctet(count, [&](int64_t first) { slopes(0, first, count - first); });
}

}  // namespace

cudaError_t ActivationForward(cudaStream_t stream, Activation activation, int64_t count,
                              ConstValues x, Values y) {
  return WithType(y, [&]<typename T>(T* typed) {
    return Launch(ActivationForwardKernel<T>, ThreadPerOctet(1, count), stream, activation, count,
                  x.as<T>(), typed);
  });
}

cudaError_t ActivationBackward(cudaStream_t stream, Activation activation, int64_t count,
                               ConstValues x, Values gradient) {
  return WithType(gradient, [&]<typename T>(T* typed) {
    return Launch(ActivationBackwardKernel<T>, ThreadPerOctet(1, count), stream, count,
                  ActivationSlopes<T>{x.as<T>(), typed, 0, activation});
  });
}

cudaError_t BiasActivationBackward(cudaStream_t stream, Activation activation, int rows,
                                   int columns, ConstValues x, Values gradient, float* scratch,
                                   float* d_bias) {
  return WithType(gradient, [&]<typename T>(T* typed) {
    return LaunchColumnSums(stream, rows, columns,
                            ActivationSlopes<T>{x.as<T>(), typed, columns, activation}, scratch,
                            d_bias);
  });
}

}  // namespace shoal::cuda::kernels
