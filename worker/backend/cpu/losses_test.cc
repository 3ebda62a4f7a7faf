#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "gtest/gtest.h"
#include "worker/backend/cpu/test_support.h"

namespace shoal::cpu {
namespace {

using LossesTest = OperationTest;
INSTANTIATE_TEST_SUITE_P(Cpu, LossesTest, testing::ValuesIn(AllSettings()), SettingName);

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

TEST_P(LossesTest, AWeightedLossAddsUpTheCrossEntropiesOfAllClasses) {
  constexpr int kClasses = 4;
  const Floats weights = {0.5, 0, 7, 1};
  for (int32_t label = 0; label < kClasses; ++label) {
    Floats logits = Random(kClasses, 5);
    double expected_loss = 0;
    Doubles expected_gradient(kClasses);
    for (int32_t other = 0; other < kClasses; ++other) {
      float loss = 0;
      Floats gradient(kClasses);
      device().CrossEntropy(1, kClasses, logits.data(), &other, &loss, gradient.data());
      const double share = weights[other] * ((other == label ? 0.75 : 0) + 0.25 / kClasses);
      expected_loss += share * loss;
      for (int c = 0; c < kClasses; ++c) expected_gradient[c] += 3 * share * gradient[c];
    }
    Floats losses = Unset(1);
    device().CrossEntropy(1, kClasses, logits.data(), &label, losses.data(),
                          {logits.data(), 3, /*smoothed=*/0.25F, weights.data()});
    EXPECT_TRUE(Close(losses, Doubles{expected_loss}));
    EXPECT_TRUE(Close(logits, expected_gradient));
  }
}

TEST_P(LossesTest, ASpansLossIsTheMeanOfTwoCrossEntropies) {
  const std::vector<int32_t> offsets = {0, 5, 6, 43};
  const std::vector<int32_t> labels = {4, 1, 0, 0, 7, 36};
  Floats logits = Random(2 * offsets.back(), 200);
  Doubles expected_losses(3);
  Doubles expected_gradient(logits.size());
  for (int i = 0; i < std::ssize(labels); ++i) {
    const int first = offsets[i / 2];
    const int length = offsets[i / 2 + 1] - first;
    const auto at = [&](int position) { return 2 * (first + position) + i % 2; };
    Floats column(length);
    for (int position = 0; position < length; ++position) column[position] = logits[at(position)];
    float loss = 0;
    device().CrossEntropy(1, length, column.data(), &labels[i], &loss, column.data());
    expected_losses[i / 2] += loss / 2;
    for (int position = 0; position < length; ++position) {
      expected_gradient[at(position)] = column[position] / 2;
    }
  }
  for (float* d_logits : {static_cast<float*>(nullptr), logits.data()}) {
    Floats losses = Unset(3);
    device().SpanCrossEntropy(3, offsets.data(), logits.data(), labels.data(), losses.data(),
                              d_logits);
    EXPECT_TRUE(Close(losses, expected_losses));
  }
  EXPECT_TRUE(Close(logits, expected_gradient));
}

TEST_P(LossesTest, BinaryCrossEntropyTakesLogitsOfAnySize) {
  // A logit of log(3) is a probability of 3/4.
  Floats logits = {std::log(3.0F), std::log(3.0F), 1000, -1000, 1000, -1000};
  const Floats values = {1, 0, 1, 0, 0, 1};
  Floats losses = Unset(3);
  device().MeanValueLoss(ValueLoss::kBinaryCrossEntropy, 3, 2, logits.data(), values.data(),
                         losses.data(), logits.data());
  EXPECT_FLOAT_EQ(losses[0], -(std::log(0.75) + std::log(0.25)) / 2);
  EXPECT_EQ(losses[1], 0);
  EXPECT_EQ(losses[2], 1000);
  EXPECT_TRUE(Close(logits, {-0.125, 0.375, 0, 0, 0.5, -0.5}));
}

TEST_P(LossesTest, SquaredErrorIsNotHalved) {
  const Floats logits = {1, -2};
  const Floats values = {4, -2.5F};
  Floats losses = Unset(2);
  Floats gradient = Unset(2);
  device().MeanValueLoss(ValueLoss::kSquaredError, 2, 1, logits.data(), values.data(),
                         losses.data(), gradient.data());
  EXPECT_EQ(losses, (Floats{9, 0.25F}));
  EXPECT_EQ(gradient, (Floats{-6, 1}));
}

TEST_P(LossesTest, KeepNaN) {
  const Floats logits = {1, 2, kNan, 3};
  const Floats values(4);
  const std::vector<int32_t> offsets = {0, 2};
  const std::vector<int32_t> labels = {0, 0};
  float loss = 0;
  device().SpanCrossEntropy(1, offsets.data(), logits.data(), labels.data(), &loss, nullptr);
  EXPECT_TRUE(std::isnan(loss));
  for (const ValueLoss kind : {ValueLoss::kBinaryCrossEntropy, ValueLoss::kSquaredError}) {
    loss = 0;
    device().MeanValueLoss(kind, 1, 4, logits.data(), values.data(), &loss, nullptr);
    EXPECT_TRUE(std::isnan(loss));
  }
}

TEST_P(LossesTest, ArgMaxTakesTheFirstOfEqualsAndNeverNaN) {
  const Floats x = {1, 5, 5, -3, -4, -2, kNan, -1, kNan, kNan, kNan, kNan};
  std::vector<int32_t> choices(4, -1);
  device().ArgMax(4, 3, x.data(), choices.data());
  EXPECT_EQ(choices, (std::vector<int32_t>{1, 2, 1, 0}));
}

}  // namespace
}  // namespace shoal::cpu
