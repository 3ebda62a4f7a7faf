#include "common/optimizer/optimizer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "common/config/file/earlier_release.h"
#include "common/optimizer/host_update.h"
#include "common/optimizer/schedule.h"

namespace shoal {
namespace {

std::vector<float> RandomValues(size_t count, int seed) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

ParameterList Parameters() {
  ParameterList parameters;
  parameters.Add("body.weight", {7, 5}, true);
  parameters.Add("body.bias", {7}, false);
  parameters.Add("head.weight", {3, 7}, true);
  parameters.Add("head.bias", {3}, false);
  return parameters;
}

class OnEachTarget : public testing::TestWithParam<int64_t> {
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};
INSTANTIATE_TEST_SUITE_P(Highway, OnEachTarget,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()));

TEST_P(OnEachTarget, AddsAndTakesNormsOfAnyLength) {
  for (const size_t count : {1, 15, 16, 17, 513, 100'003}) {
    const std::vector<float> values = RandomValues(count, 1);
    std::vector<float> sum(count, 1);
    AddInto(values, absl::MakeSpan(sum));
    double squares = 0;
    for (size_t i = 0; i < count; ++i) {
      ASSERT_EQ(sum[i], 1 + values[i]);
      squares += std::pow(values[i], 2);
    }
    EXPECT_NEAR(SquaredNorm(values), squares, 1e-6 * squares);
    sum.back() = NAN;
    EXPECT_FALSE(std::isfinite(SquaredNorm(sum)));
  }
}

// Every number that the kernels give for inputs of many lengths and magnitudes.
std::vector<double> AllKernelResults() {
  constexpr AdamwCoefficients kAdamw = {0.3F,  0.999F, 0.1F,  0.999F, 0.001F,
                                        0.01F, 3.0F,   1e-8F, 0.1F};
  constexpr SgdCoefficients kSgd = {0.3F, 0.01F, 0.9F, true, 0.1F};
  std::vector<double> results;
  for (const int count : {1, 7, 15, 16, 17, 41, 512, 531, 5003}) {
    std::vector<float> gradient = RandomValues(count, 1);
    // Some of these squares are too small for a normal float.
    for (int i = 0; i < count; i += 3) gradient[i] = std::ldexp(gradient[i], -(i % 90));
    std::vector<float> w = RandomValues(count, 2);
    std::vector<float> m(count);
    std::vector<float> v(count);
    const HostArrays<const float> before = {w.data(), m.data(), v.data()};
    const HostArrays<float> after = {w.data(), m.data(), v.data()};
    for (int step = 0; step < 2; ++step) {
      const SquaredNorms norms = MeasureUpdate(kAdamw, gradient, before);
      results.insert(results.end(), {SquaredNorm(gradient), norms.weights, norms.direction});
      AdamwUpdate(kAdamw, gradient, before, after);
      SgdUpdate(kSgd, gradient, before, after);
    }
    for (const auto* array : {&w, &m, &v}) {
      results.insert(results.end(), array->begin(), array->end());
    }
  }
  return results;
}

TEST_P(OnEachTarget, GivesTheBitsOfTheBestInstructionSet) {
  const std::vector<double> results = AllKernelResults();
  hwy::SetSupportedTargetsForTest(0);
  EXPECT_EQ(results, AllKernelResults());
}

TEST_P(OnEachTarget, RoundsAProductAndASumOnlyOnce) {
  // The exact result lies just under a tie of floats, on which its rounding to a double would land.
  const float factor = 1 + 0x1p-23F;
  const float gradient = 0x1p-24F * (1 - 0x1p-23F);
  float w = 1 + 0x1p-23F;
  float m = 0;
  SgdUpdate({.gradient_scale = 1, .lr = -factor}, {gradient}, {&w, &m}, {&w, &m});
  EXPECT_EQ(w, 1 + 0x1p-23F);
}

TEST_P(OnEachTarget, AddsTheSquaresOfANormInAFixedOrder) {
  const std::vector<float> values = RandomValues(kNormBlock - 5, 3);
  for (size_t count = 1; count <= values.size(); count += 11) {
    std::array<float, 16> sums = {};
    for (size_t i = 0; i < count; ++i) sums[i % 16] = std::fma(values[i], values[i], sums[i % 16]);
    const auto across = [&](int i) {
      return (sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12]);
    };
    ASSERT_EQ(SquaredNorm({values.data(), count}),
              (across(0) + across(3)) + (across(1) + across(2)));
  }
}

TEST(Optimizer, AStatisticRoundsBothProductsBeforeItAddsThem) {
  // Either product, were it fused with the sum, would leave its rounding error of 2^-24.
  constexpr float kFactor = 1 + 0x1p-12F;
  std::vector<float> values(19, kFactor);
  std::vector<float> moments(values.size());
  UpdateRange({{std::ssize(values), StatisticCoefficients{kFactor, -kFactor}}}, 0,
              std::vector(values), {values.data(), moments.data(), moments.data()},
              {values.data(), moments.data(), moments.data()});
  EXPECT_THAT(values, testing::Each(0));
}

TEST_P(OnEachTarget, LambMovesEachWeightMatrixByTheRateTimesItsNorm) {
  Config config;
  config.optimizer.weight_decay = 0.1;
  const ParameterList parameters = Parameters();
  const Optimizer optimizer = *Optimizer::Create(config, parameters);
  const std::vector<float> before = RandomValues(parameters.total_size(), 1);
  const std::vector<float> gradient = RandomValues(before.size(), 2);
  std::vector<float> m(before.size());
  std::vector<float> v(before.size());
  Commit commit{{1, 1}, true, 0.5, 0.25};

  // Two chunks, measured in the wrong order, that part within the first tensor.
  constexpr int kCut = 20;
  std::vector<TensorNorms> parts = MeasureRange(optimizer.PlanMeasurement(commit), 1, kCut,
                                                absl::MakeConstSpan(gradient).subspan(kCut),
                                                {&before[kCut], &m[kCut], &v[kCut]});
  parts.push_back(MeasureRange(optimizer.PlanMeasurement(commit), 0, 0, {gradient.data(), kCut},
                               {before.data(), m.data(), v.data()})
                      .at(0));
  commit.trust_ratios = TrustRatios(parts, parameters.tensors().size());
  std::vector<float> after(before.size());
  UpdateRange(optimizer.Plan(commit), 0, gradient, {before.data(), m.data(), v.data()},
              {after.data(), m.data(), v.data()});

  for (const Parameter& tensor : parameters.tensors()) {
    double moved = 0;
    double weights = 0;
    for (int64_t i = tensor.offset; i < tensor.offset + tensor.size; ++i) {
      moved += std::pow(after[i] - before[i], 2);
      weights += std::pow(before[i], 2);
    }
    // A bias takes Adam's first step, which is the rate in each element.
    EXPECT_NEAR(std::sqrt(moved), 0.25 * std::sqrt(tensor.decays ? weights : tensor.size), 1e-5);
  }
  EXPECT_THAT(TrustRatios({{0, 0, 0, 1}, {0, 1, 1, 0}}, 2), testing::Each(1));
}

TEST_P(OnEachTarget, FollowsAdamwInDoublesHoweverTheSpaceIsCut) {
  Config config;
  config.optimizer.weight_decay = 0.1;
  config.optimizer.groups = {{"head.*", 10, 0.5}, {"*", 2}};
  const Optimizer optimizer = *Optimizer::Create(config, Parameters());
  constexpr int kSize = 66;
  std::vector<float> w = RandomValues(kSize, 1);
  std::vector<float> m(kSize);
  std::vector<float> v(kSize);
  std::vector<std::array<double, 3>> expected;
  expected.reserve(kSize);
  for (const float weight : w) expected.push_back({weight, 0, 0});

  for (int step = 1; step <= 20; ++step) {
    const std::vector<float> gradient = RandomValues(kSize, 100 + step);
    for (int at = 0, length = step; at < kSize; at += length) {
      UpdateRange(optimizer.Plan({{step, step}, true, 0.25, 1e-3}), at,
                  absl::MakeConstSpan(gradient).subspan(at, length), {&w[at], &m[at], &v[at]},
                  {&w[at], &m[at], &v[at]});
    }
    for (int i = 0; i < kSize; ++i) {
      auto& [weight, first, second] = expected[i];
      const double lr = i < 42 ? 2e-3 : 1e-2;
      const double decay = i < 35 ? 0.1 : (42 <= i && i < 63 ? 0.5 : 0);
      const double g = 0.25 * gradient[i];
      first = 0.9 * first + 0.1 * g;
      second = 0.999 * second + 0.001 * g * g;
      weight =
          weight * (1 - lr * decay) - lr * first / (1 - std::pow(0.9, step)) /
                                          (std::sqrt(second / (1 - std::pow(0.999, step))) + 1e-8);
      ASSERT_NEAR(w[i], weight, 3e-6) << "element " << i << ", step " << step;
    }
  }
}

TEST(Optimizer, WithoutBiasCorrectionTheFirstStepIsThreeTimesTheRate) {
  Config config;
  config.optimizer.bias_correction = false;
  config.optimizer.no_decay = {"*"};
  float w = 1;
  float m = 0;
  float v = 0;
  UpdateRange(Optimizer::Create(config, Parameters())->Plan({{1, 1}, true, 1, 0.01}), 0, {2.0F},
              {&w, &m, &v}, {&w, &m, &v});
  EXPECT_NEAR(w, 1 - 0.01 * 0.1 / std::sqrt(0.001), 1e-7);
}

TEST(Optimizer, ClampsTheTensorsOfAGroupAfterTheUpdateAndNothingElse) {
  const std::vector<float> before = RandomValues(66, 1);
  const std::vector<float> gradient = RandomValues(66, 2);
  for (const auto type : {OptimizerType::kAdamw, OptimizerType::kLamb, OptimizerType::kSgd}) {
    const auto updated = [&](std::vector<ParameterGroup> groups) {
      const Config config = {.optimizer = {.type = type, .groups = std::move(groups)}};
      const std::vector<float> zeros(66);
      std::vector<float> state(3 * zeros.size());
      UpdateRange(Optimizer::Create(config, Parameters())->Plan({{1, 1}, true, 1, 0.5}), 0,
                  gradient, {before.data(), zeros.data(), zeros.data()},
                  {state.data(), &state[66], &state[132]});
      return state;
    };
    const std::vector<float> free = updated({});
    std::vector<float> expected = free;
    for (int i = 42; i < 63; ++i) expected[i] = std::clamp(free[i], -0.25F, 0.1F);
    ASSERT_NE(expected, free);
    EXPECT_EQ(updated({{.match = "head.weight", .clamp = std::array{-0.25, 0.1}}}), expected);
  }
}

TEST(Optimizer, RefusesAGroupOrASettingOfOneThatWouldHaveNoEffect) {
  ParameterList parameters = Parameters();
  parameters.Freeze(0);
  Config config;
  const auto error = [&](std::vector<ParameterGroup> groups) {
    config.optimizer.groups = std::move(groups);
    return std::string(Optimizer::Create(config, parameters).status().message());
  };
  EXPECT_THAT(error({{"*", 2}, {"head.*", 10}}), testing::HasSubstr("put it before them"));
  EXPECT_THAT(error({{"*.bias", 1, 0.1}}), testing::HasSubstr("optimizer.no_decay"));
  EXPECT_THAT(error({{.match = "body.weight", .clamp = std::array{0.0, 1.0}}}),
              testing::HasSubstr("frozen"));
  EXPECT_EQ(error({{"*.bias", 1, 0}, {"head.*", 10}, {"*", 2}}), "");
  MarkAsBegunUnderEarlierRelease(config, "");
  EXPECT_EQ(error({{"*", 2}, {"head.*", 10}}), "");
}

TEST(Optimizer, APatternThatMatchesNothingIsAnError) {
  Config config;
  config.origins["optimizer.no_decay"] = "job.yaml:7";
  config.optimizer.no_decay = {"bias"};
  EXPECT_THAT(Optimizer::Create(config, Parameters()).status().message(),
              testing::StartsWith("job.yaml:7: optimizer.no_decay: \"bias\" matches no tensor"));
}

TEST(Schedule, WarmsUpFromZeroAndThenDecays) {
  OptimizerConfig config{.lr = 1, .warmup_ratio = 0.15, .power = 2, .lr_end = 0.2};
  EXPECT_EQ(LearningRate(config, 1, 10), 0);
  EXPECT_EQ(LearningRate(config, 2, 10), 0.5);
  EXPECT_EQ(LearningRate(config, 3, 10), 1);
  EXPECT_EQ(LearningRate(config, 10, 10), 0.125);
  config.schedule = Schedule::kCosine;
  EXPECT_DOUBLE_EQ(LearningRate(config, 3, 10), 1);
  EXPECT_DOUBLE_EQ(LearningRate(config, 7, 10), 0.6);
  config.schedule = Schedule::kPolynomial;
  EXPECT_DOUBLE_EQ(LearningRate(config, 7, 10), 0.4);
  config.schedule = Schedule::kConstant;
  EXPECT_EQ(LearningRate(config, 10, 10), 1);
  config.lr_end.reset();
  config.schedule = Schedule::kCosine;
  EXPECT_DOUBLE_EQ(LearningRate(config, 7, 10), 0.5);
  config.schedule = Schedule::kPolynomial;
  EXPECT_DOUBLE_EQ(LearningRate(config, 7, 10), 0.25 + 0.75e-7);
}

}  // namespace
}  // namespace shoal
