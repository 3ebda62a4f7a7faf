#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "worker/backend/cpu/test_support.h"

namespace shoal::cpu {
namespace {

using LayerNormTest = OperationTest;
INSTANTIATE_TEST_SUITE_P(Cpu, LayerNormTest, testing::ValuesIn(AllSettings()), SettingName);

constexpr float kEpsilon = 1e-3F;

Doubles Factors(TokenMatrix matrix, Dropout dropout) {
  Doubles factors;
  for (int r = 0; r < matrix.rows; ++r) {
    for (int c = 0; c < matrix.columns; ++c) {
      factors.push_back(dropout.Factor(matrix.samples[r], matrix.positions[r], c));
    }
  }
  return factors;
}

TEST_P(LayerNormTest, DropoutEqualsItsDefinitionInEveryBit) {
  for (const auto& [rows, columns] : {std::pair{1, 1}, {3, 7}, {5, 8}, {4, 129}, {170, 301}}) {
    for (const float rate : {0.0F, 0.1F, 0.9F}) {
      SCOPED_TRACE(testing::Message() << columns << " columns at " << rate);
      const std::vector<int32_t> samples = RandomIndices(rows, 2'000'000'000);
      const std::vector<int32_t> positions = RandomIndices(rows, 512);
      const TokenMatrix matrix = {rows, columns, samples.data(), positions.data()};
      Floats x = Random(rows * columns);
      const Doubles factors = Factors(matrix, TestDropout(rate));
      Floats expected = x;
      for (size_t i = 0; i < x.size(); ++i) expected[i] *= static_cast<float>(factors[i]);

      Floats y = Unset(rows * columns);
      device().ApplyDropout(matrix, TestDropout(rate), x.data(), y.data());
      EXPECT_EQ(y, expected);
      device().ApplyDropout(matrix, TestDropout(rate), x.data(), x.data());
      EXPECT_EQ(x, expected);
    }
  }
}

TEST_P(LayerNormTest, DropoutKeepsItsShare) {
  constexpr int kRows = 500;
  constexpr int kColumns = 400;
  constexpr int kCount = kRows * kColumns;
  const std::vector<int32_t> samples = RandomIndices(kRows, 1'000'000);
  const std::vector<int32_t> positions = RandomIndices(kRows, 128);
  for (const float rate : {0.1F, 0.5F}) {
    Floats x(kCount, 1);
    device().ApplyDropout({kRows, kColumns, samples.data(), positions.data()}, TestDropout(rate),
                          x.data(), x.data());
    const double kept = static_cast<double>(std::ranges::count(x, 1 / (1 - rate))) / kCount;
    EXPECT_NEAR(kept, 1 - rate, 4 * std::sqrt(rate * (1 - rate) / kCount));
  }
}

// Layer normalisation of one row, forward and backward.
struct Reference {
  Doubles y;
  Doubles d_sum;
  Doubles d_weight;
  Doubles d_bias;

  void AddRow(const Doubles& sum, Affine layer, const float* d_y) {
    const int columns = static_cast<int>(sum.size());
    double mean = 0;
    for (const double value : sum) mean += value / columns;
    double variance = kEpsilon;
    for (const double value : sum) variance += (value - mean) * (value - mean) / columns;
    const auto normalized = [&](int c) { return (sum[c] - mean) / std::sqrt(variance); };
    double d_mean = 0;
    double d_projection = 0;
    for (int c = 0; c < columns; ++c) {
      y.push_back(normalized(c) * layer.weight[c] + layer.bias[c]);
      d_weight[c] += d_y[c] * normalized(c);
      d_bias[c] += d_y[c];
      d_mean += double{d_y[c]} * layer.weight[c] / columns;
      d_projection += double{d_y[c]} * layer.weight[c] * normalized(c) / columns;
    }
    for (int c = 0; c < columns; ++c) {
      d_sum.push_back((double{d_y[c]} * layer.weight[c] - d_mean - normalized(c) * d_projection) /
                      std::sqrt(variance));
    }
  }
};

TEST_P(LayerNormTest, MatchesItsDefinition) {
  for (const auto& [rows, columns] : {std::pair{1, 1}, {3, 5}, {9, 32}, {4, 131}, {203, 259}}) {
    for (const bool fused : {false, true}) {
      SCOPED_TRACE(testing::Message() << columns << " columns, fused " << fused);
      const std::vector<int32_t> samples = RandomIndices(rows, 1000);
      const std::vector<int32_t> positions = RandomIndices(rows, 512);
      const TokenMatrix matrix = {rows, columns, samples.data(), positions.data()};
      const Dropout dropout = TestDropout(fused ? 0.25F : 0);
      const Doubles factors = Factors(matrix, dropout);
      const Floats x = Random(rows * columns);
      const Floats residual = Random(rows * columns, fused ? 1 : 0);
      const Floats weight = Random(columns);
      const Floats bias = Random(columns);
      const Affine layer = {weight.data(), bias.data()};
      Floats gradient = Random(rows * columns);
      Floats d_weight = Random(columns);
      Floats d_bias = Random(columns);
      Reference expected = {.d_weight = Widened(d_weight), .d_bias = Widened(d_bias)};
      for (int r = 0; r < rows; ++r) {
        Doubles sum;
        for (int i = r * columns; i < (r + 1) * columns; ++i) {
          sum.push_back(x[i] * factors[i] + residual[i]);
        }
        expected.AddRow(sum, layer, &gradient[r * columns]);
      }

      Floats normalized = fused ? x : Unset(rows * columns);
      Floats inverse_deviation = Unset(rows);
      const LayerNormState state = {normalized.data(), inverse_deviation.data()};
      Floats y = Unset(rows * columns);
      device().LayerNormForward(matrix, fused ? normalized.data() : x.data(), dropout,
                                fused ? residual.data() : nullptr, layer, kEpsilon, state,
                                y.data());
      EXPECT_TRUE(Close(y, expected.y));
      Floats d_x = Unset(rows * columns);
      Floats d_input_bias(columns, 1);
      device().LayerNormBackward(matrix, dropout, weight.data(), state, gradient.data(),
                                 fused ? d_x.data() : nullptr, {d_weight.data(), d_bias.data()},
                                 fused ? d_input_bias.data() : nullptr);
      EXPECT_TRUE(Close(gradient, expected.d_sum));
      EXPECT_TRUE(Close(d_weight, expected.d_weight));
      EXPECT_TRUE(Close(d_bias, expected.d_bias));
      if (fused) {
        for (size_t i = 0; i < factors.size(); ++i) expected.d_sum[i] *= factors[i];
        EXPECT_TRUE(Close(d_x, expected.d_sum));
        Doubles column_sums(columns, 1);
        for (size_t i = 0; i < d_x.size(); ++i) column_sums[i % columns] += d_x[i];
        EXPECT_TRUE(Close(d_input_bias, column_sums));
      }
    }
  }
}

TEST_P(LayerNormTest, SurvivesALargeMean) {
  const int32_t zero = 0;
  const Floats x = {10'001, 9'999, 10'001, 9'999};
  const Floats weight(4, 1);
  const Floats bias(4, 0);
  Floats normalized(4);
  float inverse_deviation = 0;
  Floats y(4);
  device().LayerNormForward({1, 4, &zero, &zero}, x.data(), {}, nullptr,
                            {weight.data(), bias.data()}, 1e-12F,
                            {normalized.data(), &inverse_deviation}, y.data());
  EXPECT_TRUE(Close(y, {1, -1, 1, -1}));
}

}  // namespace
}  // namespace shoal::cpu
