#include "ps/run/rate_jump.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/config/file/config_file.h"

namespace shoal::ps {
namespace {

using ::testing::HasSubstr;

// What a job of 100 steps is told if it goes on from `step` with `total_steps`.
std::string Told(const std::string& optimizer, int64_t step, int64_t total_steps) {
  Index saved = {.config = ParseConfig("{output_dir: /run, model.type: external}", "job.yaml",
                                       {"train.max_steps=100", "optimizer=" + optimizer})
                               .value()};
  saved.manifest.train_samples = 1000;
  saved.commit.position.step = step;
  return DescribeRateJump(saved, saved.config.optimizer, total_steps).value_or("");
}

TEST(RateJump, IsToldOnlyIfAnotherLengthMovesTheRate) {
  const std::string linear = "{lr: 1, schedule: linear}";
  EXPECT_THAT(Told(linear, 100, 200), HasSubstr("will jump from 0.01 to 0.5 at step 101"));
  EXPECT_THAT(Told(linear, 50, 60), HasSubstr("will drop from 0.51 to 0.167 at step 51"));
  EXPECT_EQ(Told(linear, 50, 100), "");
  EXPECT_EQ(Told(linear, 50, 101), "");
  EXPECT_EQ(Told(linear, 50, 50), "");
  EXPECT_EQ(Told("{lr: 1, schedule: constant}", 100, 200), "");
  EXPECT_EQ(Told("{lr: 1, schedule: linear, warmup_steps: 10}", 2, 200), "");
}

}  // namespace
}  // namespace shoal::ps
