#include "worker/cuda/kernels/kernels.h"
#include "worker/cuda/kernels/launch.cuh"
#include "worker/cuda/kernels/octets.cuh"

namespace shoal::kernels {
namespace {

struct Place {
  int64_t image;
  int row;
  int column;
  int channel;
};

constexpr ImageShape Pooled(ImageShape input) {
  return {input.count, input.height / 2, input.width / 2, input.channels};
}

constexpr int64_t Elements(ImageShape shape) {
  return int64_t{shape.count} * shape.height * shape.width * shape.channels;
}

__device__ int64_t IndexOf(ImageShape shape, Place place) {
  return ((place.image * shape.height + place.row) * shape.width + place.column) * shape.channels +
         place.channel;
}

__device__ Place PlaceOf(ImageShape shape, int64_t index) {
  const int64_t pixel = index / shape.channels;
  const int64_t line = pixel / shape.width;
  return {line / shape.height, static_cast<int>(line % shape.height),
          static_cast<int>(pixel % shape.width), static_cast<int>(index % shape.channels)};
}

// The index in x of the first largest element under an output. A NaN wins, so that it is not lost.
__device__ int64_t Winner(ImageShape input, ConstValues x, Place output) {
  const int64_t corner =
      IndexOf(input, {output.image, 2 * output.row, 2 * output.column, output.channel});
  int64_t winner = corner;
  for (int k = 1; k < 4; ++k) {
    const int64_t i = corner + (int64_t{k / 2} * input.width + k % 2) * input.channels;
    const float value = Get(x, i);
    if (value > Get(x, winner) || isnan(value)) winner = i;
  }
  return winner;
}

__global__ void MaxPoolForwardKernel(ImageShape input, ConstValues x, Values y) {
  const ImageShape output = Pooled(input);
  for (int64_t i = FirstElement(); i < Elements(output); i += ElementStride()) {
    Set(y, i, Get(x, Winner(input, x, PlaceOf(output, i))));
  }
}

// A thread takes an element of d_x, so those under no window are set too.
__global__ void MaxPoolBackwardKernel(ImageShape input, ConstValues x, ConstValues d_y,
                                      Values d_x) {
  const ImageShape output = Pooled(input);
  for (int64_t i = FirstElement(); i < Elements(input); i += ElementStride()) {
    const Place place = PlaceOf(input, i);
    const Place window = {place.image, place.row / 2, place.column / 2, place.channel};
    const bool won =
        window.row < output.height && window.column < output.width && Winner(input, x, window) == i;
    Set(d_x, i, won ? Get(d_y, IndexOf(output, window)) : 0);
  }
}

}  // namespace

cudaError_t MaxPoolForward(cudaStream_t stream, ImageShape input, ConstValues x, Values y) {
  return Launch(MaxPoolForwardKernel, ThreadPerElement(Elements(Pooled(input))), stream, input, x,
                y);
}

cudaError_t MaxPoolBackward(cudaStream_t stream, ImageShape input, ConstValues x, ConstValues d_y,
                            Values d_x) {
  return Launch(MaxPoolBackwardKernel, ThreadPerElement(Elements(input)), stream, input, x, d_y,
                d_x);
}

}  // namespace shoal::kernels
