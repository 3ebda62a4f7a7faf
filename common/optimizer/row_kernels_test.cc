#include "common/optimizer/row_kernels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "common/config/config.h"
#include "common/optimizer/host_kernels.h"
#include "common/optimizer/optimizer.h"

namespace shoal {
namespace {

using ::testing::HasSubstr;

constexpr std::array kTableOptimizers = {TableOptimizer::kSparseAdam, TableOptimizer::kAdagrad,
                                         TableOptimizer::kRowwiseAdagrad, TableOptimizer::kSgd};

std::vector<float> NormalValues(size_t count, int seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

ParameterList WithTables() {
  ParameterList parameters;
  parameters.Add("head.weight", {3, 7}, true);
  parameters.SetTables({{.name = "users.weight", .width = 4},
                        {.name = "items.weight", .width = 4},
                        {.name = "words.weight", .width = 4, .frozen = true}},
                       8);
  return parameters;
}

Commit CommitOf(int64_t step) {
  return {.position = {step, step}, .apply = true, .gradient_scale = 0.25, .table_lr = 0.01};
}

// A row in doubles, updated as the manuals of PyTorch and FBGEMM say.
struct TextbookRow {
  void Update(TableOptimizer optimizer, int step, double lr, const std::vector<double>& gradient) {
    double mean_square = 0;
    for (const double g : gradient) mean_square += g * g / static_cast<double>(gradient.size());
    for (size_t i = 0; i < weights.size(); ++i) {
      const double g = gradient[i];
      if (optimizer == TableOptimizer::kSparseAdam) {
        first[i] = 0.9 * first[i] + 0.1 * g;
        second[i] = 0.999 * second[i] + 0.001 * g * g;
        weights[i] -= lr * std::sqrt(1 - std::pow(0.999, step)) / (1 - std::pow(0.9, step)) *
                      first[i] / (std::sqrt(second[i]) + 1e-8);
      } else if (optimizer == TableOptimizer::kAdagrad) {
        weights[i] -= lr * g / (std::sqrt(second[i] += g * g) + 1e-10);
      } else if (optimizer == TableOptimizer::kRowwiseAdagrad) {
        weights[i] -= lr * g / (std::sqrt(second[i] += mean_square) + 1e-8);
      } else {
        weights[i] -= lr * g;
      }
    }
  }

  std::vector<double> weights;
  std::vector<double> first = std::vector<double>(weights.size());
  std::vector<double> second = first;
};

class RowsOnEachTarget : public testing::TestWithParam<int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};
INSTANTIATE_TEST_SUITE_P(Highway, RowsOnEachTarget,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()));

TEST_P(RowsOnEachTarget, FollowsTheTextbookInDoubles) {
  for (const TableOptimizer type : kTableOptimizers) {
    const Config config = {.optimizer = {.groups = {{"users.*", 3}}}, .tables = {type}};
    const Optimizer optimizer = *Optimizer::Create(config, WithTables());
    for (const int width : {1, 5, 32, 37}) {
      std::vector<float> row = NormalValues(width, 1);
      TextbookRow expected{{row.begin(), row.end()}};
      row.resize(3 * row.size());
      for (int step = 1; step <= 20; ++step) {
        std::vector<float> gradient = NormalValues(width, 100 + step);
        // Beside a gradient this small, the optimizer's eps decides the step.
        gradient[0] *= 1e-8F;
        UpdateRows(optimizer.PlanRows(CommitOf(step))[0], width, {gradient.data()}, {row.data()});
        std::vector<double> scaled(gradient.begin(), gradient.end());
        for (double& g : scaled) g *= 0.25;
        expected.Update(type, step, 0.03, scaled);
        for (int i = 0; i < width; ++i) {
          ASSERT_NEAR(row[i], expected.weights[i], 3e-6)
              << "optimizer " << static_cast<int>(type) << ", width " << width << ", step " << step;
        }
      }
    }
  }
}

// Every number that the kernels give for rows of many widths and magnitudes.
std::vector<double> AllRowResults() {
  std::vector<double> results;
  for (const TableOptimizer type : kTableOptimizers) {
    const Optimizer optimizer = *Optimizer::Create({.tables = {type}}, WithTables());
    for (const int width : {1, 7, 16, 17, 32, 531}) {
      std::vector<float> gradient = NormalValues(width, 1);
      // Some of these squares are too small for a normal float.
      for (int i = 0; i < width; i += 3) gradient[i] = std::ldexp(gradient[i], -(i % 90));
      std::vector<float> row = NormalValues(width, 2);
      row.resize(3 * row.size());
      for (int step = 1; step <= 3; ++step) {
        UpdateRows(optimizer.PlanRows(CommitOf(step))[0], width, {gradient.data()}, {row.data()});
      }
      results.insert(results.end(), row.begin(), row.end());
      results.push_back(SquaredRowNorms(gradient, width).value());
    }
  }
  return results;
}

TEST_P(RowsOnEachTarget, GivesTheBitsOfTheBestInstructionSet) {
  const std::vector<double> results = AllRowResults();
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(results, AllRowResults());
}

TEST_P(RowsOnEachTarget, AddsEachRowsNormAsAFloat) {
  for (const size_t width : {1, 9, 32, 700}) {
    std::vector<float> rows = NormalValues(5 * width, 1);
    ExactSum expected;
    for (size_t first = 0; first < rows.size(); first += width) {
      expected.Add(static_cast<float>(SquaredNorm({&rows[first], width})));
    }
    EXPECT_EQ(SquaredRowNorms(rows, static_cast<int>(width)), expected);
    rows.back() = 1e30F;
    EXPECT_TRUE(std::isnan(SquaredRowNorms(rows, static_cast<int>(width)).value()));
  }
}

TEST(RowPlan, LeavesFrozenIdleAndSkippedTablesAloneAndCountsATablesOwnUpdates) {
  const Optimizer optimizer = *Optimizer::Create(Config(), WithTables());
  const auto step_size = [](const RowUpdate& update) {
    return std::get<SparseAdamCoefficients>(update.rule).step_size;
  };
  Commit commit = CommitOf(5);
  commit.idle = {{1, 3, false}, {2, 1, true}};
  const RowPlan plan = optimizer.PlanRows(commit);
  EXPECT_EQ(step_size(plan[0]), step_size(optimizer.PlanRows(CommitOf(2))[0]));
  EXPECT_NE(step_size(plan[0]), step_size(optimizer.PlanRows(CommitOf(5))[0]));
  EXPECT_TRUE(std::holds_alternative<NoUpdate>(plan[1].rule));
  EXPECT_TRUE(std::holds_alternative<NoUpdate>(plan[2].rule));
  commit.apply = false;
  EXPECT_TRUE(std::holds_alternative<NoUpdate>(optimizer.PlanRows(commit)[0].rule));
}

TEST(RowPlan, AGroupClampsTheWeightsOfItsTablesAndNotTheirState) {
  const Config config = {
      .optimizer = {.groups = {{.match = "items.*", .clamp = std::array{-0.5, 0.5}}}},
      .tables = {.optimizer = TableOptimizer::kAdagrad, .eps = 1}};
  const RowPlan plan = Optimizer::Create(config, WithTables())->PlanRows(CommitOf(1));
  const std::array<float, 2> gradient = {12, 12};
  std::array<float, 4> row = {2, 0, 0, 0};
  UpdateRows(plan[1], 2, {gradient.data()}, {row.data()});
  EXPECT_THAT(row, testing::ElementsAre(0.5, testing::FloatEq(-0.01F * 3 / 4), 9, 9));
  EXPECT_FALSE(plan[0].clamp);
}

TEST(RowPlan, RefusesSettingsThatWouldHaveNoEffect) {
  const auto error = [](const Config& config) {
    return std::string(Optimizer::Create(config, WithTables()).status().message());
  };
  EXPECT_THAT(error({.optimizer = {.groups = {{"users.*", 1, 0.1}}}}), HasSubstr("never decay"));
  EXPECT_THAT(error({.optimizer = {.groups = {{"*", 2}, {"users.*", 3}}}}), HasSubstr("before"));
  EXPECT_THAT(
      error({.optimizer = {.groups = {{.match = "words.*", .clamp = std::array{0.0, 1.0}}}}}),
      HasSubstr("frozen"));
  EXPECT_EQ(error({.optimizer = {.no_decay = std::vector<std::string>{"users.*"},
                                 .groups = {{"items.*", 2, 0}, {"*", 1, 0.1}}}}),
            "");
}

}  // namespace
}  // namespace shoal
