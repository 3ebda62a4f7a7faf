#include <cstdint>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "worker/backend/cpu/test_support.h"

namespace shoal::cpu {
namespace {

using MatrixTest = OperationTest;
INSTANTIATE_TEST_SUITE_P(Cpu, MatrixTest, testing::ValuesIn(AllSettings()), SettingName);

TEST_P(MatrixTest, GathersAndScattersRowsThatRepeat) {
  constexpr int kTableRows = 7;
  for (const auto& [rows, columns] : {std::pair{1, 1}, {50, 1}, {9, 3}, {13, 17}, {301, 203}}) {
    SCOPED_TRACE(columns);
    Floats table = Random(kTableRows * columns);
    const std::vector<int32_t> indices = RandomIndices(rows, kTableRows);
    const Floats x = Random(rows * columns);
    Doubles gathered(x.size());
    Doubles added(x.size());
    Floats scattered = table;
    for (int r = 0; r < rows; ++r) {
      for (int c = 0; c < columns; ++c) {
        gathered[r * columns + c] = table[indices[r] * columns + c];
        added[r * columns + c] = gathered[r * columns + c] + x[r * columns + c];
        scattered[indices[r] * columns + c] += x[r * columns + c];
      }
    }

    Floats y = Unset(rows * columns);
    device().GatherRows(rows, columns, table.data(), indices.data(), WriteMode::kSet, y.data());
    EXPECT_EQ(Widened(y), gathered);
    y = x;
    device().GatherRows(rows, columns, table.data(), indices.data(), WriteMode::kAdd, y.data());
    EXPECT_TRUE(Close(y, added));
    device().ScatterAddRows(rows, columns, x.data(), indices.data(), table.data());
    EXPECT_EQ(table, scattered);
  }
}

TEST_P(MatrixTest, LinearLayerMatchesItsDefinition) {
  for (const LinearShape shape : std::vector<LinearShape>{{1, 1, 1},
                                                          {1, 33, 2},
                                                          {5, 1, 3},
                                                          {7, 19, 1},
                                                          {32, 64, 48},
                                                          {261, 13, 197},
                                                          {59, 281, 107},
                                                          {9, 1101, 1043},
                                                          {1030, 70, 7}}) {
    const auto [rows, inputs, outputs] = shape;
    SCOPED_TRACE(testing::Message() << rows << "x" << inputs << "x" << outputs);
    const Floats x = Random(rows * inputs);
    const Floats weight = Random(outputs * inputs);
    const Floats bias = Random(outputs);
    const Floats d_y = Random(rows * outputs);
    Floats d_weight = Random(outputs * inputs);
    Floats d_bias = Random(outputs);
    Doubles expected_y(d_y.size());
    Doubles expected_d_x(x.size());
    Doubles expected_d_weight = Widened(d_weight);
    Doubles expected_d_bias = Widened(d_bias);
    for (int r = 0; r < rows; ++r) {
      for (int o = 0; o < outputs; ++o) {
        const double gradient = d_y[r * outputs + o];
        expected_y[r * outputs + o] = bias[o];
        expected_d_bias[o] += gradient;
        for (int i = 0; i < inputs; ++i) {
          expected_y[r * outputs + o] += double{x[r * inputs + i]} * weight[o * inputs + i];
          expected_d_x[r * inputs + i] += gradient * weight[o * inputs + i];
          expected_d_weight[o * inputs + i] += gradient * x[r * inputs + i];
        }
      }
    }

    Floats y = Unset(rows * outputs);
    device().LinearForward(shape, x.data(), {weight.data(), bias.data()}, y.data());
    EXPECT_TRUE(Close(y, expected_y));
    Floats d_x = Unset(rows * inputs);
    device().LinearBackwardInput(shape, d_y.data(), weight.data(), WriteMode::kSet, d_x.data());
    EXPECT_TRUE(Close(d_x, expected_d_x));
    device().LinearBackwardInput(shape, d_y.data(), weight.data(), WriteMode::kAdd, d_x.data());
    for (double& value : expected_d_x) value *= 2;
    EXPECT_TRUE(Close(d_x, expected_d_x));
    device().LinearBackwardWeights(shape, x.data(), d_y.data(), {d_weight.data(), d_bias.data()});
    EXPECT_TRUE(Close(d_weight, expected_d_weight));
    EXPECT_TRUE(Close(d_bias, expected_d_bias));
  }
}

TEST_P(MatrixTest, FusingAnActivationChangesNoBit) {
  for (const LinearShape shape :
       std::vector<LinearShape>{{1, 1, 1}, {61, 13, 97}, {9, 1101, 1043}}) {
    const auto [rows, inputs, outputs] = shape;
    SCOPED_TRACE(inputs);
    const Floats x = Random(rows * inputs);
    const Floats weight = Random(outputs * inputs, 0.2F);
    const Floats bias = Random(outputs);
    const Floats d_y = Random(rows * outputs);
    for (const Activation activation : {Activation::kGelu, Activation::kRelu}) {
      Floats before = Unset(rows * outputs);
      Floats after = before;
      Floats expected_before = before;
      Floats expected_after = before;
      device().LinearActivationForward(shape, x.data(), {weight.data(), bias.data()}, activation,
                                       before.data(), after.data());
      device().Device::LinearActivationForward(shape, x.data(), {weight.data(), bias.data()},
                                               activation, expected_before.data(),
                                               expected_after.data());
      EXPECT_EQ(before, expected_before);
      EXPECT_EQ(after, expected_after);

      Floats d_x = Unset(rows * inputs);
      Floats expected_d_x = d_x;
      Floats d_bias = Random(inputs);
      Floats expected_d_bias = d_bias;
      device().LinearActivationBackward(shape, d_y.data(), weight.data(), activation, x.data(),
                                        d_x.data(), d_bias.data());
      device().Device::LinearActivationBackward(shape, d_y.data(), weight.data(), activation,
                                                x.data(), expected_d_x.data(),
                                                expected_d_bias.data());
      EXPECT_EQ(d_x, expected_d_x);
      EXPECT_EQ(d_bias, expected_d_bias);
    }
  }
}

TEST_P(MatrixTest, ZeroesOnlyWhatItIsGiven) {
  Floats x(100'003, 1);
  device().Zero(x.data() + 1, 100'001);
  Floats expected(x.size(), 0);
  expected.front() = expected.back() = 1;
  EXPECT_EQ(x, expected);
}

}  // namespace
}  // namespace shoal::cpu
