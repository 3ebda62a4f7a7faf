#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ps/coordinator/test_support.h"

namespace shoal::ps {
namespace {

TEST(CheckpointSchedule, NoOtherCheckpointSharesTheRowsOfAJobsFirst) {
  Config config;
  config.model.type = ModelType::kExternal;
  config.train.max_steps = 100;
  config.checkpoint.every_steps = 5;
  config.cluster.workers = 1;
  ParameterList parameters;
  parameters.SetTables({{.name = "users.weight", .width = 8}}, /*buckets=*/8);
  ScriptedJob job(config, parameters);
  for (const int64_t step : {5, 10, 15}) {
    ASSERT_TRUE(
        job.RunUntil([&] { return job.disk.checkpoint.value_or(Commit()).position.step == step; }));
    job.servers[ScriptedJob::kFirstServer].report.changes_known_since = step;
  }
  EXPECT_THAT(job.disk.bases, testing::ElementsAre(0, 0, 10));
}

}  // namespace
}  // namespace shoal::ps
