// Convolutions for the shapes that cuDNN refuses. Each result is one sum in a fixed order, straight
// from global memory, so they take any shape and are slow.
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

// Where an element lies in [count, height, width, channels].
struct ImageElement {
  __device__ static ImageElement At(ImageShape shape, int64_t index) {
    const int64_t pixel = index / shape.channels;
    return {pixel / shape.width / shape.height,
            static_cast<int>(pixel / shape.width % shape.height),
            static_cast<int>(pixel % shape.width), static_cast<int>(index % shape.channels)};
  }
  __device__ bool IsIn(ImageShape shape) const {
    return row >= 0 && row < shape.height && column >= 0 && column < shape.width;
  }
  __device__ int64_t IndexIn(ImageShape shape) const {
    return ((image * shape.height + row) * shape.width + column) * shape.channels + channel;
  }

  int64_t image;
  int row;
  int column;
  int channel;
};

// The filters, seen as one image each.
constexpr ImageShape FiltersOf(ConvolutionShape shape) {
  return {shape.filters, shape.kernel, shape.kernel, shape.filter_channels()};
}

// The element of the input that `weight` multiplies for `output`. It may lie in the padding.
__device__ ImageElement InputUnder(ConvolutionShape shape, ImageElement output,
                                   ImageElement weight) {
  return {output.image, output.row * shape.stride - shape.padding + weight.row,
          output.column * shape.stride - shape.padding + weight.column,
          shape.depthwise ? output.channel : weight.channel};
}

__global__ void PlainConvolutionKernel(ConvolutionShape shape, ConstValues x, ConstValues filter,
                                       Values y) {
  for (int64_t i = FirstElement(); i < shape.output().elements(); i += ElementStride()) {
    const ImageElement output = ImageElement::At(shape.output(), i);
    float sum = 0;
    for (int tap = 0; tap < shape.kernel * shape.kernel; ++tap) {
      const ImageElement weight = {output.channel, tap / shape.kernel, tap % shape.kernel, 0};
      const ImageElement input = InputUnder(shape, output, weight);
      if (!input.IsIn(shape.input)) continue;
      for (int channel = 0; channel < shape.filter_channels(); ++channel) {
        sum += Get(x, input.IndexIn(shape.input) + channel) *
               Get(filter, weight.IndexIn(FiltersOf(shape)) + channel);
      }
    }
    Set(y, i, sum);
  }
}

__global__ void PlainInputGradientKernel(ConvolutionShape shape, ConstValues d_y,
                                         ConstValues filter, WriteMode mode, Values d_x) {
  for (int64_t i = FirstElement(); i < shape.input.elements(); i += ElementStride()) {
    const ImageElement input = ImageElement::At(shape.input, i);
    const int first_filter = shape.depthwise ? input.channel : 0;
    const int end_filter = shape.depthwise ? input.channel + 1 : shape.filters;
    float sum = mode == WriteMode::kAdd ? Get(d_x, i) : 0;
    for (int tap = 0; tap < shape.kernel * shape.kernel; ++tap) {
      ImageElement weight = {0, tap / shape.kernel, tap % shape.kernel,
                             shape.depthwise ? 0 : input.channel};
      const int row = input.row + shape.padding - weight.row;
      const int column = input.column + shape.padding - weight.column;
      if (row % shape.stride != 0 || column % shape.stride != 0) continue;
      const ImageElement output = {input.image, row / shape.stride, column / shape.stride, 0};
      if (!output.IsIn(shape.output())) continue;
      for (weight.image = first_filter; weight.image < end_filter; ++weight.image) {
        sum += Get(d_y, output.IndexIn(shape.output()) + weight.image) *
               Get(filter, weight.IndexIn(FiltersOf(shape)));
      }
    }
    Set(d_x, i, sum);
  }
}

// A warp takes a weight, and its lanes share the output's pixels.
__global__ void PlainFilterGradientKernel(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                                          float* d_filter) {
  if (WarpRow() >= shape.weights()) return;
  const ImageElement weight = ImageElement::At(FiltersOf(shape), WarpRow());
  float sum = 0;
  for (int64_t pixel = Lane(); pixel < shape.output().pixels(); pixel += kLanes) {
    const int64_t i = pixel * shape.filters + weight.image;
    const ImageElement input = InputUnder(shape, ImageElement::At(shape.output(), i), weight);
    if (input.IsIn(shape.input)) sum += Get(x, input.IndexIn(shape.input)) * Get(d_y, i);
  }
  sum = WarpSum(sum);
  if (Lane() == 0) d_filter[WarpRow()] = sum;
}

}  // namespace

cudaError_t PlainConvolutionForward(cudaStream_t stream, ConvolutionShape shape, ConstValues x,
                                    ConstValues filter, Values y) {
  return Launch(PlainConvolutionKernel, ThreadPerElement(shape.output().elements()), stream, shape,
                x, filter, y);
}

cudaError_t PlainConvolutionBackwardInput(cudaStream_t stream, ConvolutionShape shape,
                                          ConstValues d_y, ConstValues filter, WriteMode mode,
                                          Values d_x) {
  return Launch(PlainInputGradientKernel, ThreadPerElement(shape.input.elements()), stream, shape,
                d_y, filter, mode, d_x);
}

cudaError_t PlainConvolutionBackwardFilter(cudaStream_t stream, ConvolutionShape shape,
                                           ConstValues x, ConstValues d_y, float* d_filter) {
  return Launch(PlainFilterGradientKernel, WarpPerRow(shape.weights()), stream, shape, x, d_y,
                d_filter);
}

}  // namespace shoal::cuda::kernels
