// The shapes of operations on images. Everything is constexpr, which lets CUDA kernels call it.
#ifndef MODELS_IMAGE_SHAPES_H_
#define MODELS_IMAGE_SHAPES_H_

#include <cstdint>

namespace shoal {

struct ImageShape {
  int count;
  int height;
  int width;
  int channels;

  constexpr int64_t pixels() const { return int64_t{count} * height * width; }
  constexpr int64_t elements() const { return pixels() * channels; }
};

// How many positions a window takes along a side that has `padding` more at each end.
constexpr int WindowPositions(int side, int window, int stride, int padding) {
  return (side + 2 * padding - window) / stride + 1;
}

// A square kernel over images that are padded with zeros. Weights are [filters, filter_channels,
// kernel, kernel].
struct ConvolutionShape {
  ImageShape input;
  int filters;
  int kernel;
  int stride = 1;
  int padding = 0;
  bool depthwise = false;  // There is a filter for each channel, which reads that alone.

  constexpr int filter_channels() const { return depthwise ? 1 : input.channels; }
  constexpr int64_t weights() const {
    return int64_t{filters} * filter_channels() * kernel * kernel;
  }
  // A pointwise convolution is a linear layer over the pixels.
  constexpr bool pointwise() const {
    return kernel == 1 && stride == 1 && padding == 0 && !depthwise;
  }
  constexpr ImageShape output() const {
    return {input.count, WindowPositions(input.height, kernel, stride, padding),
            WindowPositions(input.width, kernel, stride, padding), filters};
  }
};

// Square windows. `padding` is less than a window, and holds no values.
struct PoolShape {
  ImageShape input;
  int window = 2;
  int stride = 2;
  int padding = 0;

  constexpr ImageShape output() const {
    return {input.count, WindowPositions(input.height, window, stride, padding),
            WindowPositions(input.width, window, stride, padding), input.channels};
  }
};

}  // namespace shoal

#endif  // MODELS_IMAGE_SHAPES_H_
