#include "ps/coordinator/decision.h"

#include <gtest/gtest.h>

#include <cmath>

namespace shoal::ps {
namespace {

constexpr Position kBefore = {.step = 4, .updates = 3, .skipped_in_a_row = 1, .samples = 6};

// The gradient's sum has norm 10 over two samples.
StepRecord DecideWith(double clip_norm, double loss_sum = 3, double last_square = 20,
                      int64_t oldest_read = 4) {
  Config config;
  config.optimizer = {.lr = 1, .clip_norm = clip_norm, .schedule = Schedule::kConstant};
  config.cluster.scale_lr_by_staleness = true;
  return Decide(config, 10, kBefore, 2, {loss_sum, 2},
                {{{30, 50}, 4}, {{last_square}, oldest_read}, {{}, 4}});
}

TEST(Decide, ClipsTheMeanGradientByItsNormOverAllShards) {
  const StepRecord record = DecideWith(1);
  EXPECT_TRUE(record.commit.apply);
  EXPECT_NEAR(record.commit.gradient_scale, 0.1, 1e-7);
  EXPECT_EQ(record.commit.lr, 1);
  EXPECT_EQ(record.grad_norm, 5);
  EXPECT_EQ(record.loss, 1.5);
  const Position& after = record.commit.position;
  EXPECT_EQ(std::tuple(after.step, after.updates, after.samples, after.skipped_in_a_row),
            std::tuple(5, 4, 8, 0));
  EXPECT_EQ(DecideWith(6).commit.gradient_scale, 0.5);
  EXPECT_EQ(DecideWith(0).commit.gradient_scale, 0.5);
}

ShardSum SumOfRows(const std::vector<float>& squared_norms) {
  ShardSum sum{.oldest_read = kBefore.step};
  for (const float squared_norm : squared_norms) sum.row_norms.Add(squared_norm);
  return sum;
}

TEST(Decide, RowsCountInTheNormWhereverTheyLie) {
  const auto norm = [](const std::vector<ShardSum>& sums) {
    return Decide(Config(), 10, kBefore, 2, {3, 2}, sums).grad_norm;
  };
  EXPECT_EQ(norm({{{36}}, SumOfRows({60, 4})}), 5);
  EXPECT_EQ(norm({SumOfRows({1e30F, 0.1F}), SumOfRows({3e14F})}),
            norm({SumOfRows({3e14F, 1e30F, 0.1F})}));
}

TEST(Decide, ARowThatOverflowsLowersTheLossScale) {
  Config config;
  config.train.precision = Precision::kFp16;
  const StepRecord record =
      Decide(config, 10, {.loss_scale = 64}, 2, {3, 2}, {SumOfRows({1, INFINITY})}, 64);
  EXPECT_TRUE(record.overflowed);
  EXPECT_FALSE(record.commit.apply);
  EXPECT_EQ(record.commit.position.loss_scale, 32);
}

TEST(Decide, TheTablesRateFollowsTheScheduleInProportion) {
  for (const Schedule schedule :
       {Schedule::kLinear, Schedule::kConstant, Schedule::kCosine, Schedule::kPolynomial}) {
    for (int64_t step = 0; step < 10; ++step) {
      Config config;
      config.optimizer = {.lr = 0.01, .schedule = schedule, .warmup_steps = 3, .lr_end = 0.002};
      config.cluster.scale_lr_by_staleness = true;
      const auto commit = [&] {
        return Decide(config, 10, {.step = step}, 2, {3, 2}, {{{1}, step / 2}}).commit;
      };
      EXPECT_EQ(commit().table_lr, commit().lr);
      config.tables.lr = 0.5;
      EXPECT_NEAR(commit().table_lr, 50 * commit().lr, 1e-15);
      config.optimizer.lr_end = 0;
      const double without_floor = commit().table_lr;
      config.optimizer.lr = 0;
      EXPECT_EQ(commit().table_lr, without_floor);
    }
  }
}

TEST(CountIdleness, RemembersTheUpdatesThatEachTensorHasMissed) {
  const Commit before{.idle = {{1, 2, true}, {4, 1, false}}};
  EXPECT_EQ(CountIdleness(before, {0, 4}),
            (std::vector<Idleness>{{0, 1, true}, {1, 2, false}, {4, 2, true}}));
}

TEST(Decide, StalenessCountsFromTheOldestReadAndMayLowerTheRate) {
  const StepRecord record = DecideWith(1, 3, 20, 1);
  EXPECT_EQ(record.staleness, 3);
  EXPECT_EQ(record.commit.lr, 0.25);
}

TEST(Decide, ANonFiniteStepUsesUpItsNumberButNotAdamsCount) {
  for (const StepRecord& record : {DecideWith(1, NAN), DecideWith(0, 3, INFINITY)}) {
    EXPECT_FALSE(record.commit.apply);
    const Position& after = record.commit.position;
    EXPECT_EQ(std::tuple(after.step, after.updates, after.samples, after.skipped_in_a_row),
              std::tuple(5, 3, 6, 2));
  }
}

TEST(Decide, AStepThatCountsNothingIsSkippedAndIsNoFault) {
  Config config;
  config.train.precision = Precision::kFp16;
  const StepRecord record =
      Decide(config, 10, {.step = 4, .loss_scale = 64}, 2, {0, 0}, {{{0}, 4}}, 64);
  EXPECT_TRUE(record.empty);
  EXPECT_FALSE(record.commit.apply);
  const Position& after = record.commit.position;
  EXPECT_EQ(std::tuple(after.step, after.updates, after.skipped_in_a_row, after.loss_scale),
            std::tuple(5, 0, 0, 64));
}

// The config of an fp16 job whose scale may double after two steps.
Position After(const Position& before, double used, bool finite) {
  Config config;
  config.train = {.precision = Precision::kFp16, .loss_scale = 64, .loss_scale_growth_steps = 2};
  return Decide(config, 100, before, 2, {3, 2}, {{{finite ? 1 : INFINITY}}}, used).commit.position;
}

TEST(LossScale, HalvesAtAnOverflowAndDoublesAfterEnoughSteps) {
  Position position;
  double scale = 64;
  for (const auto& [finite, expected] : {std::pair(true, 64),
                                         {false, 32},
                                         {true, 32},
                                         {true, 64},
                                         {true, 64},
                                         {true, 128},
                                         {false, 64},
                                         {false, 32}}) {
    position = After(position, scale, finite);
    scale = position.loss_scale;
    EXPECT_EQ(scale, expected) << "step " << position.step;
    EXPECT_EQ(position.skipped_in_a_row, 0);
  }
}

TEST(LossScale, AsyncStepsThatOverflowedTogetherLowerItOnce) {
  EXPECT_EQ(After(After({}, 64, false), 64, false).loss_scale, 32);
}

TEST(LossScale, HasEndsAndAtTheLowerOneSkipsCount) {
  const Position lowest = After({.loss_scale = 0x1p-4}, 0x1p-4, false);
  EXPECT_EQ(lowest.loss_scale, 0x1p-4);
  EXPECT_EQ(lowest.skipped_in_a_row, 1);
  EXPECT_EQ(After({.loss_scale = 32768, .steps_at_loss_scale = 1}, 32768, true).loss_scale, 32768);
}

}  // namespace
}  // namespace shoal::ps
