#include "common/protocol/step_plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "common/base/permutation.h"
#include "common/config/config.h"

namespace shoal {
namespace {

std::vector<int64_t> Epoch(const StepPlan& plan, int64_t epoch) {
  std::vector<int64_t> order;
  for (int64_t i = 1; i <= plan.steps_per_epoch(); ++i) {
    const int64_t step = epoch * plan.steps_per_epoch() + i;
    for (const int64_t sample : plan.Samples(step, 0, plan.StepSize(step))) order.push_back(sample);
  }
  return order;
}

int64_t Steps(std::optional<double> epochs, std::optional<int64_t> max_steps) {
  Config config;
  config.train = {.global_batch_size = 10, .epochs = epochs, .max_steps = max_steps};
  return StepPlan::Create(config, 995)->total_steps();
}

// The known answers published with Random123.
TEST(Philox, MatchesTheReference) {
  EXPECT_EQ(Philox({0, 0}, {0, 0, 0, 0}),
            (PhiloxBlock{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(Philox({0xa4093822, 0x299f31d0}, {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}),
            (PhiloxBlock{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(StepPlan, EveryEpochUsesEverySampleOnce) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    Config config;
    config.seed = trial;
    config.train.global_batch_size = 1 + random() % 70;
    const int samples = trial < 5 ? trial + 1 : 1 + static_cast<int>(random() % 1200);
    std::vector<int64_t> order = Epoch(*StepPlan::Create(config, samples), trial % 3);
    std::ranges::sort(order);
    std::vector<int64_t> expected(samples);
    std::iota(expected.begin(), expected.end(), 0);
    ASSERT_EQ(order, expected);
  }
}

TEST(StepPlan, ShufflesAsPermutationDoesWithEveryInstructionSet) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::mt19937_64 random(2);
    for (int bits = 0; bits <= 62; ++bits) {
      const int64_t most = int64_t{1} << bits;
      const int64_t samples = bits % 3 == 2 ? most : 1 + static_cast<int64_t>(random() % most);
      Config config;
      config.seed = bits;
      config.train = {.global_batch_size = 37, .max_steps = StepPlan::kMaxSteps};
      const StepPlan plan = *StepPlan::Create(config, samples);
      const auto step = static_cast<int64_t>(1 + random() % StepPlan::kMaxSteps);
      const Permutation order(KeyFor(config.seed, RandomPurpose::kShuffle), plan.Epoch(step),
                              samples);
      const int64_t begin = plan.StepSize(step) / 5;
      std::vector<int64_t> expected;
      for (int64_t i = begin; i < plan.StepSize(step); ++i) {
        expected.push_back(order.At((step - 1) % plan.steps_per_epoch() * 37 + i));
      }
      EXPECT_EQ(plan.Samples(step, begin, plan.StepSize(step)), expected)
          << hwy::TargetName(target) << ", " << samples << " samples";
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(StepPlan, LimitsTheSamplesOfScriptsAndOfDatasets) {
  Config config;
  config.train.max_steps = 1;
  constexpr int64_t kLimit = StepPlan::kMaxDatasetSamples;
  EXPECT_TRUE(StepPlan::Create(config, StepPlan::kMaxSamples).ok());
  EXPECT_FALSE(StepPlan::Create(config, StepPlan::kMaxSamples + 1).ok());
  EXPECT_TRUE(StepPlan::Create(config, kLimit, kLimit).ok());
  EXPECT_THAT(StepPlan::Create(config, kLimit + 1, kLimit).status().message(),
              testing::HasSubstr("has 2147483648 samples; it may have 1 to 2147483647"));
}

TEST(StepPlan, DropLastLeavesOutTheShortStepOfEachEpoch) {
  Config config;
  config.train.global_batch_size = 8;
  const StepPlan whole = *StepPlan::Create(config, 33);
  config.train.drop_last = true;
  const StepPlan plan = *StepPlan::Create(config, 33);
  EXPECT_EQ(plan.total_steps(), 3 * 4);
  for (int epoch = 0; epoch < 3; ++epoch) {
    std::vector<int64_t> expected = Epoch(whole, epoch);
    expected.pop_back();
    EXPECT_EQ(Epoch(plan, epoch), expected);
  }
  EXPECT_EQ(StepPlan::Create(config, 32)->total_steps(), 3 * 4);
  EXPECT_EQ(StepPlan::Create(config, 8)->total_steps(), 3);
  EXPECT_THAT(StepPlan::Create(config, 7).status().message(),
              testing::HasSubstr("train.drop_last leaves no step"));
}

TEST(StepPlan, OrderFollowsSeedAndEpoch) {
  Config config;
  const StepPlan plan = *StepPlan::Create(config, 100);
  EXPECT_NE(Epoch(plan, 0), Epoch(plan, 1));
  config.seed = 1;
  EXPECT_NE(Epoch(plan, 0), Epoch(*StepPlan::Create(config, 100), 0));
  config.data.shuffle = false;
  EXPECT_THAT(StepPlan::Create(config, 100)->Samples(8, 1, 4), testing::ElementsAre(97, 98, 99));
}

TEST(StepPlan, ASampleLandsAnywhereEquallyOften) {
  constexpr int kSamples = 10;
  constexpr int kEpochs = 5000;
  const StepPlan plan = *StepPlan::Create(Config(), kSamples);
  std::vector<int> counts(kSamples);
  for (int step = 1; step <= kEpochs; ++step) ++counts[plan.Samples(step, 0, 1)[0]];
  // Four standard deviations of a binomial count.
  for (const int count : counts) EXPECT_NEAR(count, 500, 85);
}

TEST(StepPlan, TheFirstLimitSetsTheSteps) {
  EXPECT_EQ(Steps({}, {}), 300);
  EXPECT_EQ(Steps({}, 1000), 1000);
  EXPECT_EQ(Steps(1.1, {}), 110);
  EXPECT_EQ(Steps(0.001, {}), 1);
  EXPECT_EQ(Steps(2, 150), 150);
  EXPECT_EQ(Steps(2, 250), 200);
}

TEST(StepPlan, RefusesMoreStepsThanItCanCount) {
  Config config;
  config.train.epochs = 1e9;
  EXPECT_THAT(StepPlan::Create(config, 1000).status().message(), testing::HasSubstr("the limit"));
}

}  // namespace
}  // namespace shoal
