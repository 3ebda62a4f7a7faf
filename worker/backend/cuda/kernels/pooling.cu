// A thread takes an octet of a pixel's channels.
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

struct Place {
  int64_t image;
  int row;
  int column;
};

__device__ int64_t PixelAt(ImageShape shape, Place place) {
  return (place.image * shape.height + place.row) * shape.width + place.column;
}

__device__ Place PlaceOf(ImageShape shape, int64_t pixel) {
  const int64_t line = pixel / shape.width;
  return {line / shape.height, static_cast<int>(line % shape.height),
          static_cast<int>(pixel % shape.width)};
}

// Sets `y` to each window's largest element or, with `locates`, to its place in the window,
// counted from 1 in row-major order. A NaN wins, so that it is not lost.
__global__ void MaxPoolKernel(PoolShape shape, ConstValues x, bool locates, Values y) {
  const ImageShape input = shape.input;
  const ImageShape output = shape.output();
  ForEachOctet(output.pixels(), input.channels, [&](int64_t pixel, int channel) {
    const Place window = PlaceOf(output, pixel);
    const int count = input.channels - channel;
    Octet largest = {};
    Octet winners = {};
    for (int k = 0; k < shape.window * shape.window; ++k) {
      const int row = window.row * shape.stride - shape.padding + k / shape.window;
      const int column = window.column * shape.stride - shape.padding + k % shape.window;
      if (row < 0 || row >= input.height || column < 0 || column >= input.width) continue;
      const Octet values =
          Load(x + (PixelAt(input, {window.image, row, column}) * input.channels + channel), count);
#pragma unroll
      for (int i = 0; i < kOctet; ++i) {
        if (winners[i] != 0 && !(values[i] > largest[i]) && !isnan(values[i])) continue;
        largest[i] = values[i];
        winners[i] = static_cast<float>(k + 1);
      }
    }
#pragma unroll
    for (int i = 0; i < kOctet; ++i) largest[i] = locates ? winners[i] : largest[i];
    Store(largest, y + (pixel * input.channels + channel), count);
  });
}

// Gathers from the windows that lie over each pixel of the input, since they may overlap.
__global__ void MaxPoolBackwardKernel(PoolShape shape, ConstValues winners, ConstValues d_y,
                                      Values d_x) {
  const ImageShape input = shape.input;
  const ImageShape output = shape.output();
  ForEachOctet(input.pixels(), input.channels, [&](int64_t pixel, int channel) {
    const Place place = PlaceOf(input, pixel);
    const int count = input.channels - channel;
    const int row = place.row + shape.padding;
    const int column = place.column + shape.padding;
    Octet sums = {};
    for (int down = row % shape.stride; down < shape.window && down <= row; down += shape.stride) {
      for (int across = column % shape.stride; across < shape.window && across <= column;
           across += shape.stride) {
        const Place window = {place.image, (row - down) / shape.stride,
                              (column - across) / shape.stride};
        if (window.row >= output.height || window.column >= output.width) continue;
        const int64_t at = PixelAt(output, window) * input.channels + channel;
        const Octet won = Load(winners + at, count);
        const Octet gradient = Load(d_y + at, count);
        const auto own = static_cast<float>(down * shape.window + across + 1);
#pragma unroll
        for (int i = 0; i < kOctet; ++i) sums[i] += won[i] == own ? gradient[i] : 0;
      }
    }
    Store(sums, d_x + (pixel * input.channels + channel), count);
  });
}

__global__ void AveragePoolKernel(ImageShape input, ConstValues x, Values y) {
  const int area = input.height * input.width;
  ForEachOctet(input.count, input.channels, [&](int64_t image, int channel) {
    const int count = input.channels - channel;
    Octet sums = {};
    for (int i = 0; i < area; ++i) {
      Add(Load(x + ((image * area + i) * input.channels + channel), count), sums);
    }
    Store(Times(sums, Filled(1 / static_cast<float>(area))), y + (image * input.channels + channel),
          count);
  });
}

__global__ void AveragePoolBackwardKernel(ImageShape input, ConstValues d_y, Values d_x) {
  const int area = input.height * input.width;
  ForEachOctet(input.pixels(), input.channels, [&](int64_t pixel, int channel) {
    const int count = input.channels - channel;
    const Octet gradient = Load(d_y + (pixel / area * input.channels + channel), count);
    Store(Times(gradient, Filled(1 / static_cast<float>(area))),
          d_x + (pixel * input.channels + channel), count);
  });
}

Grid GridFor(ImageShape shape) { return ThreadPerOctet(shape.pixels(), shape.channels); }

}  // namespace

cudaError_t MaxPoolForward(cudaStream_t stream, PoolShape shape, ConstValues x, Values y) {
  return Launch(MaxPoolKernel, GridFor(shape.output()), stream, shape, x, false, y);
}

int64_t MaxPoolScratch(PoolShape shape) { return DivideRoundingUp(shape.output().elements(), 2); }

cudaError_t MaxPoolBackward(cudaStream_t stream, PoolShape shape, ConstValues x, ConstValues d_y,
                            float* scratch, Values d_x) {
  const Values winners(scratch, Dtype::kFp16);  // Exact for windows of up to 45x45.
  const cudaError_t error =
      Launch(MaxPoolKernel, GridFor(shape.output()), stream, shape, x, true, winners);
  if (error != cudaSuccess) return error;
  return Launch(MaxPoolBackwardKernel, GridFor(shape.input), stream, shape, winners, d_y, d_x);
}

cudaError_t AveragePoolForward(cudaStream_t stream, ImageShape input, ConstValues x, Values y) {
  return Launch(AveragePoolKernel, ThreadPerOctet(input.count, input.channels), stream, input, x,
                y);
}

cudaError_t AveragePoolBackward(cudaStream_t stream, ImageShape input, ConstValues d_y,
                                Values d_x) {
  return Launch(AveragePoolBackwardKernel, GridFor(input), stream, input, d_y, d_x);
}

}  // namespace shoal::cuda::kernels
