#include "tools/cli/resources.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace shoal {
namespace {

using ::testing::ElementsAre;

Config Cluster(std::optional<int64_t> gpus_per_worker = {}) {
  Config config;
  config.cluster = {.servers = 3, .gpus_per_worker = gpus_per_worker};
  return config;
}

TEST(Resources, EachKindOfProcessSharesAllCores) {
  const Resources resources = *Resources::Create(Cluster(), 5, {});
  EXPECT_THAT(resources.WorkerFlags(0, 2), ElementsAre("--threads=2"));
  EXPECT_THAT(resources.WorkerFlags(1, 2), ElementsAre("--threads=3"));
  EXPECT_THAT(Resources::Create(Cluster(), 2, {})->ServerFlags(0), ElementsAre("--threads=1"));
}

TEST(Resources, WorkersSplitTheGpus) {
  const std::vector<int> gpus = {0, 2, 3};
  EXPECT_EQ(Resources::Create(Cluster(), 2, gpus)->WorkerFlags(0, 2).back(), "--device=cuda:0");
  EXPECT_EQ(Resources::Create(Cluster(), 2, gpus)->WorkerFlags(1, 2).back(), "--device=cuda:2,3");
  EXPECT_EQ(Resources::Create(Cluster(), 2, gpus)->WorkerFlags(5, 6).back(), "--device=cuda:3");
  EXPECT_EQ(Resources::Create(Cluster(1), 2, gpus)->WorkerFlags(1, 2).back(), "--device=cuda:2");
  EXPECT_THAT(Resources::Create(Cluster(4), 2, gpus).status().message(),
              testing::HasSubstr("this machine has 3 GPUs"));
}

TEST(Resources, ProcessesTakeTheNodesInTurnAndShareTheirOwn) {
  const Resources resources = *Resources::Create(Cluster(), 1, {0, 1}, Allocation{"7", {8, 6}});
  EXPECT_EQ(resources.NodeOf(2), 0);
  EXPECT_THAT(resources.ServerFlags(1), ElementsAre("--threads=6"));
  EXPECT_THAT(resources.ServerFlags(2), ElementsAre("--threads=4"));
  EXPECT_THAT(resources.WorkerFlags(1, 3), ElementsAre("--threads=6"));
  EXPECT_THAT(resources.WorkerFlags(2, 3), ElementsAre("--threads=4", "--device=cuda:1"));
}

TEST(Allocation, ReadsSlurmsListOfCores) {
  EXPECT_THAT(*ParseCoresPerNode("16(x2),8"), ElementsAre(16, 16, 8));
  for (const char* text : {"", "0", "4(x0)", "4(x99999999)", "four", "4,"}) {
    EXPECT_FALSE(ParseCoresPerNode(text).ok()) << text;
  }
}

}  // namespace
}  // namespace shoal
