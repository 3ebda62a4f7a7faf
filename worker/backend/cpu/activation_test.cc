#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "worker/backend/cpu/test_support.h"

namespace shoal::cpu {
namespace {

using ActivationTest = OperationTest;
INSTANTIATE_TEST_SUITE_P(Cpu, ActivationTest, testing::ValuesIn(AllSettings()), SettingName);

constexpr std::array kActivations = {Activation::kGelu, Activation::kGeluTanh, Activation::kRelu,
                                     Activation::kTanh};

double Activate(Activation activation, double x) {
  switch (activation) {
    case Activation::kGelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case Activation::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kTanh:
      break;
  }
  return std::tanh(x);
}

// ReLU's slope at zero is taken to be zero.
double Slope(Activation activation, double x) {
  if (activation == Activation::kRelu) return x > 0 ? 1 : 0;
  const double step = 1e-5 * std::max(std::abs(x), 1.0);
  return (Activate(activation, x + step) - Activate(activation, x - step)) / (2 * step);
}

TEST_P(ActivationTest, IsAccurateToAFewRoundings) {
  constexpr double kEpsilon = std::numeric_limits<float>::epsilon();
  Floats x = Random(50'001, 8);
  x.insert(x.end(), {0, 1e-20F, -1e-3F, 14, -14, 100, -100, 1e6F, -1e6F});
  const int64_t count = std::ssize(x);
  for (const Activation activation : kActivations) {
    SCOPED_TRACE(static_cast<int>(activation));
    Floats y = x;
    device().ActivationForward(activation, count, y.data(), y.data());
    const Floats d_y = Random(count);
    Floats d_x = d_y;
    device().ActivationBackward(activation, count, x.data(), d_x.data());
    for (int64_t i = 0; i < count; ++i) {
      const double expected = Activate(activation, x[i]);
      // The negative tail of a GELU is judged by the size of x, up to 1.
      const double scale = std::max(std::abs(expected), std::min<double>(std::abs(x[i]), 1) / 2);
      ASSERT_NEAR(y[i], expected, 4 * kEpsilon * scale) << x[i];
      ASSERT_NEAR(d_x[i], d_y[i] * Slope(activation, x[i]), 8 * kEpsilon) << x[i];
    }
  }
}

TEST_P(ActivationTest, KeepsNaN) {
  for (const Activation activation : kActivations) {
    Floats x = Unset(1);
    device().ActivationForward(activation, 1, x.data(), x.data());
    EXPECT_TRUE(std::isnan(x[0])) << static_cast<int>(activation);
  }
}

TEST_P(ActivationTest, CrossEntropyMatchesItsDefinition) {
  for (const auto& [rows, classes] : {std::pair{1, 1}, {5, 2}, {9, 3}, {4, 16}, {51, 1003}}) {
    for (const float shift : {0.0F, 1000.0F, -1000.0F}) {
      SCOPED_TRACE(testing::Message() << classes << " classes around " << shift);
      Floats logits = Random(rows * classes, 5);
      for (float& logit : logits) logit += shift;
      const std::vector<int32_t> labels = RandomIndices(rows, classes);
      Doubles expected_losses(rows);
      Doubles expected_gradient(logits.size());
      for (int r = 0; r < rows; ++r) {
        const auto power = [&](int c) { return std::exp(double{logits[r * classes + c]} - shift); };
        double sum = 0;
        for (int c = 0; c < classes; ++c) sum += power(c);
        expected_losses[r] = -std::log(power(labels[r]) / sum);
        for (int c = 0; c < classes; ++c) {
          expected_gradient[r * classes + c] = power(c) / sum - (c == labels[r] ? 1 : 0);
        }
      }

      Floats losses = Unset(rows);
      device().CrossEntropy(rows, classes, logits.data(), labels.data(), losses.data(), nullptr);
      EXPECT_TRUE(Close(losses, expected_losses));
      losses = Unset(rows);
      Floats gradient = Unset(rows * classes);
      for (Floats* d_logits : {&gradient, &logits}) {
        device().CrossEntropy(rows, classes, logits.data(), labels.data(), losses.data(),
                              d_logits->data());
        EXPECT_TRUE(Close(losses, expected_losses));
        EXPECT_TRUE(Close(*d_logits, expected_gradient));
      }
    }
  }
}

TEST_P(ActivationTest, CrossEntropyKeepsNaNOfAnotherClass) {
  const Floats logits = {1, std::numeric_limits<float>::quiet_NaN(), 2};
  const int32_t label = 0;
  float loss = 0;
  Floats gradient(3);
  device().CrossEntropy(1, 3, logits.data(), &label, &loss, gradient.data());
  EXPECT_TRUE(std::isnan(loss));
  EXPECT_TRUE(std::isnan(gradient[0]));
}

}  // namespace
}  // namespace shoal::cpu
