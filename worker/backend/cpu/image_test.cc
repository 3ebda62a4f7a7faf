#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "gtest/gtest.h"
#include "worker/backend/cpu/test_support.h"

namespace shoal::cpu {
namespace {

using ImageTest = OperationTest;
INSTANTIATE_TEST_SUITE_P(Cpu, ImageTest, testing::ValuesIn(AllSettings()), SettingName);

int SizeOf(ImageShape shape) { return shape.count * shape.height * shape.width * shape.channels; }

struct Element {
  int image;
  int y;
  int x;
  int channel;
};

Element ElementAt(ImageShape shape, int index) {
  const int pixel = index / shape.channels;
  return {pixel / shape.width / shape.height, pixel / shape.width % shape.height,
          pixel % shape.width, index % shape.channels};
}

int IndexOf(ImageShape shape, Element at) {
  return ((at.image * shape.height + at.y) * shape.width + at.x) * shape.channels + at.channel;
}

TEST_P(ImageTest, ConvolutionMatchesItsDefinition) {
  for (const ConvolutionShape shape : std::vector<ConvolutionShape>{{{1, 1, 1, 1}, 1, 1},
                                                                    {{3, 9, 12, 1}, 32, 5},
                                                                    {{2, 7, 6, 3}, 5, 3},
                                                                    {{5, 4, 4, 17}, 10, 4},
                                                                    {{2, 6, 7, 32}, 64, 5}}) {
    SCOPED_TRACE(shape.filters);
    const int area = shape.kernel * shape.kernel;
    const int fan_in = shape.input.channels * area;
    const Floats x = Random(SizeOf(shape.input));
    const Floats weight = Random(shape.filters * fan_in);
    const Floats bias = Random(shape.filters);
    const Floats d_y = Random(SizeOf(shape.output()));
    Floats d_weight = Random(shape.filters * fan_in);
    Floats d_bias = Random(shape.filters);
    Doubles expected_y(d_y.size());
    Doubles expected_d_x(x.size());
    Doubles expected_d_weight = Widened(d_weight);
    Doubles expected_d_bias = Widened(d_bias);
    for (int out = 0; out < SizeOf(shape.output()); ++out) {
      const Element at = ElementAt(shape.output(), out);
      expected_y[out] = bias[at.channel];
      expected_d_bias[at.channel] += d_y[out];
      for (int tap = 0; tap < fan_in; ++tap) {
        const int w = at.channel * fan_in + tap;
        const int in = IndexOf(shape.input, {at.image, at.y + tap % area / shape.kernel,
                                             at.x + tap % shape.kernel, tap / area});
        expected_y[out] += double{x[in]} * weight[w];
        expected_d_x[in] += double{d_y[out]} * weight[w];
        expected_d_weight[w] += double{d_y[out]} * x[in];
      }
    }

    Floats y = Unset(SizeOf(shape.output()));
    device().ConvolutionForward(shape, x.data(), {weight.data(), bias.data()}, y.data());
    EXPECT_TRUE(Close(y, expected_y));
    Floats d_x = Unset(SizeOf(shape.input));
    device().ConvolutionBackwardInput(shape, d_y.data(), weight.data(), WriteMode::kSet,
                                      d_x.data());
    EXPECT_TRUE(Close(d_x, expected_d_x));
    device().ConvolutionBackwardWeights(shape, x.data(), d_y.data(),
                                        {d_weight.data(), d_bias.data()});
    EXPECT_TRUE(Close(d_weight, expected_d_weight));
    EXPECT_TRUE(Close(d_bias, expected_d_bias));
  }
}

TEST_P(ImageTest, PoolingGivesTheGradientToTheFirstLargest) {
  for (const ImageShape input : std::vector<ImageShape>{
           {1, 2, 2, 1}, {2, 3, 5, 3}, {3, 4, 7, 16}, {2, 5, 2, 33}, {11, 12, 12, 37}}) {
    SCOPED_TRACE(input.channels);
    const ImageShape output = {input.count, input.height / 2, input.width / 2, input.channels};
    // Few distinct values, so that most windows hold a tie.
    Floats x = Random(SizeOf(input), 2);
    for (float& value : x) value = std::round(value);
    const Floats d_y = Random(SizeOf(output));
    Floats expected_y(d_y.size());
    Floats expected_d_x(x.size());
    for (int out = 0; out < SizeOf(output); ++out) {
      const Element at = ElementAt(output, out);
      int best = -1;
      for (int i = 0; i < 4; ++i) {
        const int in = IndexOf(input, {at.image, 2 * at.y + i / 2, 2 * at.x + i % 2, at.channel});
        if (best < 0 || x[in] > x[best]) best = in;
      }
      expected_y[out] = x[best];
      expected_d_x[best] = d_y[out];
    }

    Floats y = Unset(SizeOf(output));
    device().MaxPoolForward({input}, x.data(), y.data());
    EXPECT_EQ(y, expected_y);
    Floats d_x = Unset(SizeOf(input));
    device().MaxPoolBackward({input}, x.data(), d_y.data(), d_x.data());
    EXPECT_EQ(d_x, expected_d_x);
  }
}

TEST_P(ImageTest, PoolingKeepsNaN) {
  for (int i = 0; i < 4; ++i) {
    Floats x = {1, 2, 3, 4};
    x[i] = std::numeric_limits<float>::quiet_NaN();
    float y = 0;
    device().MaxPoolForward({{1, 2, 2, 1}}, x.data(), &y);
    EXPECT_TRUE(std::isnan(y)) << i;
  }
}

}  // namespace
}  // namespace shoal::cpu
