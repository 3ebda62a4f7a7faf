// Kernels in which each output depends on one element of each input.
#include "common/tensors/fixed_point.h"
#include "worker/backend/cuda/kernels/dropout.cuh"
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

__global__ void DropoutKernel(TokenMatrix matrix, Dropout dropout, ConstValues x, Values y) {
  ForEachOctet(matrix.rows, matrix.columns, [&](int64_t row, int column) {
    const int64_t i = row * matrix.columns + column;
    const int count = matrix.columns - column;
    Store(Times(Load(x + i, count), DropoutFactors(dropout, matrix, row, column)), y + i, count);
  });
}

// The matrices are convolution filters, which are too small to be worth tiling.
__global__ void TransposeKernel(int64_t count, int rows, int columns, const float* x,
                                WriteMode mode, Values y) {
  for (int64_t i = FirstElement(); i < count; i += ElementStride()) {
    const int64_t row = i % rows;
    const int64_t column = i / rows % columns;
    const int64_t matrix = i / rows / columns;
    const float value = x[(matrix * rows + row) * columns + column];
    Set(y, i, mode == WriteMode::kAdd ? Get(y, i) + value : value);
  }
}

__global__ void AddRoundedKernel(int64_t count, const float* x, float limit, int64_t* sums,
                                 int64_t* left_out) {
  for (int64_t i = FirstElement(); i < count; i += ElementStride()) {
    if (fabsf(x[i]) < limit) {
      sums[i] += llrintf(x[i] * kFixedPointUnitsPerOne);
    } else {
      *left_out = 1;  // Threads that meet here all write the same.
    }
  }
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

cudaError_t ApplyDropout(cudaStream_t stream, TokenMatrix matrix, Dropout dropout, ConstValues x,
                         Values y) {
  return Launch(DropoutKernel, ThreadPerOctet(matrix.rows, matrix.columns), stream, matrix, dropout,
                x, y);
}

cudaError_t Transpose(cudaStream_t stream, int matrices, int rows, int columns, const float* x,
                      WriteMode mode, Values y) {
  const int64_t count = int64_t{matrices} * rows * columns;
  return Launch(TransposeKernel, ThreadPerElement(count), stream, count, rows, columns, x, mode, y);
}

cudaError_t AddRounded(cudaStream_t stream, int64_t count, const float* x, float limit,
                       int64_t* sums, int64_t* left_out) {
  return Launch(AddRoundedKernel, ThreadPerElement(count), stream, count, x, limit, sums, left_out);
}

}  // namespace shoal::cuda::kernels
