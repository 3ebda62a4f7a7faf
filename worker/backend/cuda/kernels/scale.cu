#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

__global__ void ScaleKernel(int64_t count, float factor, ConstValues x, Values y) {
  ForEachOctet(count, [&](int64_t i) {
    Store(Times(Load(x + i, count - i), Filled(factor)), y + i, count - i);
  });
}

__global__ void AddValuesKernel(int64_t count, ConstValues x, Values y) {
  ForEachOctet(count, [&](int64_t i) {
    Octet sums = Load(y + i, count - i);
    Add(Load(x + i, count - i), sums);
    Store(sums, y + i, count - i);
  });
}

__global__ void ScalePixelsKernel(ImageShape shape, const uint8_t* bytes, PixelScale scale,
                                  Values y) {
  const int64_t count = shape.elements();
  ForEachOctet(count, [&](int64_t first) {
    auto channel = static_cast<int>(first % shape.channels);
    Octet values = {};
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      if (first + i < count) values[i] = scale.ValueOf(bytes[first + i], channel);
      channel = channel + 1 == shape.channels ? 0 : channel + 1;
    }
    Store(values, y + first, count - first);
  });
}

}  // namespace

cudaError_t Scale(cudaStream_t stream, int64_t count, float factor, float* x) {
  return Launch(ScaleKernel, ThreadPerOctet(1, count), stream, count, factor, x, x);
}

cudaError_t Convert(cudaStream_t stream, int64_t count, ConstValues from, Values to) {
  return Launch(ScaleKernel, ThreadPerOctet(1, count), stream, count, 1.0F, from, to);
}

cudaError_t AddValues(cudaStream_t stream, int64_t count, ConstValues x, Values y) {
  return Launch(AddValuesKernel, ThreadPerOctet(1, count), stream, count, x, y);
}

cudaError_t ScalePixels(cudaStream_t stream, ImageShape shape, const uint8_t* bytes,
                        const PixelScale& scale, Values y) {
  return Launch(ScalePixelsKernel, ThreadPerOctet(1, shape.elements()), stream, shape, bytes, scale,
                y);
}

}  // namespace shoal::cuda::kernels
