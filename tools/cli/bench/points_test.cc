#include "tools/cli/bench/points.h"

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "tools/cli/bench/options.h"

namespace shoal::bench {
namespace {

using Flags = decltype(Arguments::flags);
using Words = std::vector<std::string>;

absl::StatusOr<std::vector<Point>> Plan(Flags flags, Words words = {}, int gpus = 0,
                                        int nodes = 1) {
  const std::string path = testing::TempDir() + "/job.yaml";
  RETURN_IF_ERROR(
      WriteFileAtomically(path,
                          "data: {train: a.tsv, eval: b.tsv}\n"
                          "train: {global_batch_size: 8, epochs: 1, best_metric: loss}\n"
                          "optimizer: {lr: 0.25}\n"));
  words.insert(words.begin(), path);
  ASSIGN_OR_RETURN(const Options options, ReadOptions({std::move(words), std::move(flags)}));
  return PlanPoints(options, {gpus, nodes});
}

TEST(Options, CommasInsideListsAndQuotesDoNotSplit) {
  EXPECT_EQ(SplitValues(R"(1, [0.9,0.99],{a: "}", b: 2},"x,y",it's,z)"),
            (Words{"1", "[0.9,0.99]", R"({a: "}", b: 2})", R"("x,y")", "it's", "z"}));
}

TEST(Points, TheFirstSweepVariesFastestAndNothingIsEvaluated) {
  const auto points = Plan({{"sweep", "train.global_batch_size=2,4"},
                            {"sweep", "data.max_length=16,32"},
                            {"steps", "7"},
                            {"warm-up", "2"}})
                          .value();
  ASSERT_EQ(points.size(), 4);
  EXPECT_EQ(points[1].values, (Words{"16", "4"}));
  const Config& config = points[2].config;
  EXPECT_EQ(config.train.global_batch_size, 2);
  EXPECT_EQ(config.data.max_length, 32);
  EXPECT_EQ(config.train.max_steps, 9);
  EXPECT_FALSE(config.train.epochs);
  EXPECT_EQ(config.data.eval, "");
  EXPECT_EQ(config.trace.first_step + config.trace.steps - 1, 9);
}

TEST(Points, AKeyForAllPointsNeedsAnEffectAtOneOfThem) {
  const Words momentum = {"optimizer.momentum=0.9"};
  const auto points = Plan({{"sweep", "optimizer.type=adamw,sgd"}}, momentum).value();
  EXPECT_EQ(points[0].refusal, absl::OkStatus());
  EXPECT_EQ(points[0].config.optimizer.momentum, 0);
  EXPECT_EQ(points[1].config.optimizer.momentum, 0.9);
  EXPECT_FALSE(Plan({{"sweep", "optimizer.type=adamw,lamb"}}, momentum).ok());
}

TEST(Points, OnlyWeakScalingGrowsTheBatchAndOnRequestTheRate) {
  Flags flags = {{"sweep", "cluster.workers=1,3"}};
  EXPECT_EQ(Plan(flags).value()[1].config.train.global_batch_size, 8);
  flags.emplace("scaling", "weak");
  EXPECT_EQ(Plan(flags).value()[1].config.train.global_batch_size, 24);
  EXPECT_EQ(Plan(flags).value()[1].config.optimizer.lr, 0.25);
  flags.emplace("scale-lr", "");
  EXPECT_EQ(Plan(flags).value()[1].config.optimizer.lr, 0.75);
}

TEST(Points, GpusAreDealtToWorkersAndNeverShared) {
  const auto one_worker = Plan({{"gpus", "1,4,8"}}, {}, 4).value();
  EXPECT_EQ(one_worker[1].config.cluster.gpus_per_worker, 4);
  EXPECT_EQ(one_worker[1].config.cluster.workers, 1);
  EXPECT_EQ(one_worker[1].config.cluster.device, DeviceKind::kCuda);
  EXPECT_EQ(one_worker[2].refusal.message(), "needs 8 GPUs; this machine has 4");

  EXPECT_EQ(
      Plan({{"gpus", "4"}}, {"cluster.gpus_per_worker=2"}, 4).value()[0].config.cluster.workers, 2);

  const auto both = Plan({{"gpus", "1,2"}, {"sweep", "cluster.workers=1,2"}}, {}, 4).value();
  EXPECT_FALSE(both[2].refusal.ok());
  EXPECT_EQ(both[3].config.cluster.gpus_per_worker, 1);
}

TEST(Points, GpusFillOneNodeBeforeTheNext) {
  const auto points = Plan({{"gpus", "1,4,8,16"}}, {}, 4, 2).value();
  for (const auto [index, workers, each] : {std::array{0, 1, 1}, {1, 1, 4}, {2, 2, 4}}) {
    EXPECT_EQ(points[index].config.cluster.workers, workers);
    EXPECT_EQ(points[index].config.cluster.gpus_per_worker, each);
  }
  EXPECT_EQ(points[3].refusal.message(), "needs 16 GPUs; the 2 nodes have 8");
}

TEST(Points, ABadCombinationOfGoodValuesIsARefusedPoint) {
  const auto points =
      Plan({{"sweep", "cluster.servers=1,2"}, {"sweep", "cluster.replicas=1,2"}}).value();
  for (int i = 0; i < 4; ++i) EXPECT_EQ(points[i].refusal.ok(), i != 2);
}

TEST(Points, BadFlagsKeysAndValuesAreRefusedAtOnce) {
  const std::vector<std::pair<Flags, std::string>> cases = {
      {{{"sweep", "seed"}}, "expected KEY=a,b,c"},
      {{{"sweep", "sed=1,2"}}, "the nearest is seed"},
      {{{"sweep", "cluster.mode=sync,fast"}}, "fast"},
      {{{"sweep", "seed=1,"}}, "empty"},
      {{{"sweep", "seed=1,1"}}, "listed twice"},
      {{{"sweep", "seed=1"}, {"sweep", "seed=2"}}, "swept twice"},
      {{{"sweep", "train.max_steps=1,2"}}, "itself"},
      {{{"sweep", "cluster.workers=0,1"}}, "from 1"},
      {{{"gpus", "1,many"}}, "many"},
      {{{"scaling", "weak"}}, "needs --gpus"},
      {{{"gpus", "1"}, {"scale-lr", ""}}, "needs --scaling weak"},
      {{{"warm-up", "0"}}, "from 1"},
  };
  for (const auto& [flags, words] : cases) {
    const absl::Status status = Plan(flags).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << words;
    EXPECT_NE(status.message().find(words), std::string::npos) << status;
  }
}

}  // namespace
}  // namespace shoal::bench
