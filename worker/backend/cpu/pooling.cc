#include <algorithm>
#include <cstdint>

#include "worker/backend/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backend/cpu/pooling.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
// Headers that are read once for each target must follow foreach_target.h.
#include "worker/backend/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace shoal::cpu::HWY_NAMESPACE {
namespace {

// Whether `candidate` replaces an earlier element as the largest.
HWY_INLINE auto Replaces(Vector candidate, Vector earlier) {
  return hn::Or(hn::Gt(candidate, earlier), hn::IsNaN(candidate));
}

HWY_INLINE Vector Larger(Vector earlier, Vector later) {
  return hn::IfThenElse(Replaces(later, earlier), later, earlier);
}

// The part of a window that lies within its image.
struct Window {
  int64_t corner;  // The window's first element in the input.
  int rows;
  int columns;
  int64_t output;
};

// Calls visit(its number, its first element) for each of a window's pixels, in row-major order.
template <typename Visit>
HWY_INLINE void ForEachPixel(const ImageShape& input, const Window& window, const Visit& visit) {
  for (int row = 0, number = 0; row < window.rows; ++row) {
    for (int column = 0; column < window.columns; ++column) {
      visit(number++, window.corner + (int64_t{row} * input.width + column) * input.channels);
    }
  }
}

template <typename Body>
HWY_INLINE void ForEachWindow(const PoolShape& shape, int64_t image, const Body& body) {
  const auto [input, side, stride, padding] = shape;
  const ImageShape output = shape.output();
  int64_t at = image * output.height * output.width * output.channels;
  for (int y = 0; y < output.height; ++y) {
    const int top = std::max(y * stride - padding, 0);
    const int rows = std::min(y * stride - padding + side, input.height) - top;
    for (int x = 0; x < output.width; ++x, at += input.channels) {
      const int left = std::max(x * stride - padding, 0);
      const int columns = std::min(x * stride - padding + side, input.width) - left;
      const int64_t corner = ((image * input.height + top) * input.width + left) * input.channels;
      // With constant bounds the compiler unrolls the usual windows.
      if (rows == 2 && columns == 2) {
        body(Window{corner, 2, 2, at});
      } else if (rows == 3 && columns == 3) {
        body(Window{corner, 3, 3, at});
      } else {
        body(Window{corner, rows, columns, at});
      }
    }
  }
}

// Calls body(image, where its elements begin) for each image.
template <typename Body>
void ForEachImage(Threads threads, ImageShape shape, const Body& body) {
  threads.Split(shape.count, 1, shape.elements(), [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t image = begin; image < end; ++image) {
      body(image, image * (shape.elements() / shape.count));
    }
  });
}

void MaxPoolForwardKernel(Threads threads, PoolShape shape, const float* x, float* y) {
  ForEachImage(threads, shape.input, [=](int64_t image, int64_t /*first*/) HWY_ATTR {
    ForEachWindow(shape, image, [=](Window window) HWY_ATTR {
      ForEachVector(0, shape.input.channels, [=](auto at) HWY_ATTR {
        Vector largest = at.Load(x + window.corner);
        ForEachPixel(shape.input, window, [&](int /*number*/, int64_t pixel) HWY_ATTR {
          largest = Larger(largest, at.Load(x + pixel));
        });
        at.Store(largest, y + window.output);
      });
    });
  });
}

void MaxPoolBackwardKernel(Threads threads, PoolShape shape, const float* x, const float* d_y,
                           float* d_x) {
  ForEachImage(threads, shape.input, [=](int64_t image, int64_t first) HWY_ATTR {
    std::fill_n(d_x + first, shape.input.elements() / shape.input.count, 0.0F);
    ForEachWindow(shape, image, [=](Window window) HWY_ATTR {
      ForEachVector(0, shape.input.channels, [=](auto at) HWY_ATTR {
        Vector largest = at.Load(x + window.corner);
        Vector winner = Splat(0);
        ForEachPixel(shape.input, window, [&](int number, int64_t pixel) HWY_ATTR {
          const Vector value = at.Load(x + pixel);
          winner =
              hn::IfThenElse(Replaces(value, largest), Splat(static_cast<float>(number)), winner);
          largest = Larger(largest, value);
        });
        const Vector gradient = at.Load(d_y + window.output);
        ForEachPixel(shape.input, window, [&](int number, int64_t pixel) HWY_ATTR {
          const auto won = hn::Eq(winner, Splat(static_cast<float>(number)));
          at.Store(hn::Add(at.Load(d_x + pixel), hn::IfThenElseZero(won, gradient)), d_x + pixel);
        });
      });
    });
  });
}

void AveragePoolForwardKernel(Threads threads, ImageShape input, const float* x, float* y) {
  const int64_t area = input.pixels() / input.count;
  ForEachImage(threads, input, [=](int64_t image, int64_t first) HWY_ATTR {
    ForEachVector(0, input.channels, [=](auto at) HWY_ATTR {
      Vector sum = Splat(0);
      for (int64_t pixel = 0; pixel < area; ++pixel) {
        sum = hn::Add(sum, at.Load(x + first + pixel * input.channels));
      }
      at.Store(hn::Div(sum, Splat(static_cast<float>(area))), y + image * input.channels);
    });
  });
}

void AveragePoolBackwardKernel(Threads threads, ImageShape input, const float* d_y, float* d_x) {
  const int64_t area = input.pixels() / input.count;
  ForEachImage(threads, input, [=](int64_t image, int64_t first) HWY_ATTR {
    ForEachVector(0, input.channels, [=](auto at) HWY_ATTR {
      const Vector share =
          hn::Div(at.Load(d_y + image * input.channels), Splat(static_cast<float>(area)));
      for (int64_t pixel = 0; pixel < area; ++pixel) {
        at.Store(share, d_x + first + pixel * input.channels);
      }
    });
  });
}

}  // namespace
}  // namespace shoal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shoal::cpu {

SHOAL_DISPATCH(MaxPoolForward);
SHOAL_DISPATCH(MaxPoolBackward);
SHOAL_DISPATCH(AveragePoolForward);
SHOAL_DISPATCH(AveragePoolBackward);

}  // namespace shoal::cpu
#endif  // HWY_ONCE
