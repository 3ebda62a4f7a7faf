#include "tools/cli/launch/resources.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tools/cli/slurm/scontrol.h"

namespace shoal::cli {
namespace {

using ::testing::ElementsAre;

Config Cluster(std::optional<int64_t> gpus_per_worker = {}) {
  Config config;
  config.cluster = {.gpus_per_worker = gpus_per_worker};
  return config;
}

TEST(Resources, EachKindOfProcessSharesAllCores) {
  const Resources resources = *Resources::Create(Cluster(), 5, {});
  EXPECT_THAT(resources.WorkerFlags(0, 2), ElementsAre("--threads=2"));
  EXPECT_THAT(resources.WorkerFlags(1, 2), ElementsAre("--threads=3"));
  EXPECT_THAT(Resources::Create(Cluster(), 2, {})->ServerFlags(0, 3), ElementsAre("--threads=1"));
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
  EXPECT_EQ(resources.NodeOfWorker(2), 0);
  EXPECT_THAT(resources.ServerFlags(1, 3), ElementsAre("--threads=6"));
  EXPECT_THAT(resources.ServerFlags(2, 3), ElementsAre("--threads=4"));
  EXPECT_THAT(resources.WorkerFlags(1, 3), ElementsAre("--threads=6"));
  EXPECT_THAT(resources.WorkerFlags(2, 3), ElementsAre("--threads=4", "--device=cuda:1"));
}

TEST(Resources, EachGpuOfUnevenNodesGetsOneOfAsManyWorkers) {
  const Allocation allocation = {.job = "7", .cores = {4, 4, 4}, .gpus = {3, 0, 2}};
  const Resources resources = *Resources::Create(Cluster(1), 1, {0, 1, 2}, allocation);
  std::vector<std::string> places;
  for (const int index : {0, 1, 2, 3, 4}) {
    places.push_back(std::to_string(resources.NodeOfWorker(index)) +
                     resources.WorkerFlags(index, 5).back());
  }
  EXPECT_THAT(places, ElementsAre("0--device=cuda:0", "2--device=cuda:0", "0--device=cuda:1",
                                  "2--device=cuda:1", "0--device=cuda:2"));
}

TEST(Resources, ServersGoToTheNodesOfTheWorkersFirst) {
  const auto nodes_of_servers = [](std::vector<int> gpus, bool on_a_node, int workers) {
    const Allocation allocation = {"7", {4, 4, 4, 4}, on_a_node, std::move(gpus)};
    const Resources resources = *Resources::Create(Cluster(), 1, {0}, allocation);
    std::vector<int> nodes(resources.ServersBeside(workers));
    for (int index = 0; int& node : nodes) node = resources.NodeOfServer(index++);
    return nodes;
  };
  EXPECT_THAT(nodes_of_servers({1, 1, 1, 1}, true, 9), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(nodes_of_servers({1, 1, 1, 1}, true, 2), ElementsAre(0, 1));
  EXPECT_THAT(nodes_of_servers({1, 1, 1, 1}, true, 0), ElementsAre(0));
  EXPECT_THAT(nodes_of_servers({0, 1, 0, 1}, true, 4), ElementsAre(0, 1, 3));
  EXPECT_THAT(nodes_of_servers({0, 1, 0, 1}, false, 4), ElementsAre(Resources::kLoginNode, 1, 3));
  EXPECT_THAT(nodes_of_servers({1, 1, 1, 1}, false, 2), ElementsAre(Resources::kLoginNode, 0, 1));
  EXPECT_THAT(nodes_of_servers({1, 1, 1, 1}, false, 1), ElementsAre(Resources::kLoginNode));
}

TEST(Allocation, ReadsTheGpusOfEachGroupOfNodes) {
  const std::vector<NodeGroup> groups = ParseNodeGroups(
      "JobId=7 JobName=x\n   NumNodes=5 NumCPUs=5\n   JOB_GRES=gpu:14\n"
      "     Nodes=n[1-2,7] CPU_IDs=0-3 Mem=1024 GRES=gpu:4(IDX:0-1,4,6)\n"
      "     Nodes=m1 CPU_IDs=0 Mem=1 GRES=nic:9(CNT:9),gpu:a100:1(IDX:0),gpu:1g.5gb:1(IDX:3)\n"
      "     Nodes=m2 CPU_IDs=0 Mem=1 GRES=gpumem:8(CNT:8)\n"
      "   Comment=Nodes=n9 GRES=gpu:1\n");
  EXPECT_THAT(groups, ElementsAre(testing::FieldsAre("n[1-2,7]", 4), testing::FieldsAre("m1", 2),
                                  testing::FieldsAre("m2", 0)));
}

TEST(Allocation, ReadsSlurmsListOfCores) {
  EXPECT_THAT(*ParseCoresPerNode("16(x2),8"), ElementsAre(16, 16, 8));
  for (const char* text : {"", "0", "4(x0)", "4(x99999999)", "four", "4,"}) {
    EXPECT_FALSE(ParseCoresPerNode(text).ok()) << text;
  }
}

}  // namespace
}  // namespace shoal::cli
