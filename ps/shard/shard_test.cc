#include "ps/shard/shard.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "common/config/config.h"
#include "common/protocol/packing.h"
#include "ps/shard/host_store.h"
#include "ps/shard/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;

Lease Samples(int64_t step, int64_t begin, int64_t end, int64_t total) {
  return {1, LeaseKind::kTrain, step, begin, end, total};
}

// The first of two shards of 138 parameters: chunk 0 of 64, and chunk 2 of 10.
class ShardTest : public testing::Test {
 protected:
  static Shard Make(StoreSpec spec = {.shards = 2}, int64_t first_version = 0) {
    ParameterList parameters;
    parameters.Add("bias", {138}, false);
    spec.layout = ChunkLayout(parameters);
    return {spec, *Optimizer::Create(Config(), parameters), HostStoreFactory(1), first_version};
  }

  static size_t Size(int chunk) { return chunk == 0 ? 64 : 10; }

  void SetUp() override {
    for (const int chunk : {0, 2}) {
      EXPECT_EQ(shard_.version(), -1);
      ASSERT_TRUE(shard_.Absorb(
          {{1, LeaseKind::kInitialize, 0, 0, 1, 1}, chunk, 0, Filled(Size(chunk), 1)}));
    }
    ASSERT_EQ(shard_.version(), 0);
  }

  void PushWholeStep(int64_t step) {
    for (const int chunk : {0, 2}) {
      ASSERT_TRUE(shard_.Absorb({Samples(step, 0, 1, 1), chunk, step - 1, Filled(Size(chunk), 1)}));
    }
  }

  Shard shard_ = Make();
};

TEST_F(ShardTest, WhatAPushLeavesOutIsZeroWhateverAnEarlierStepLeftThere) {
  PushWholeStep(1);
  shard_.Apply({{1}, false});
  const Packing two = {.parts = {{{3, 5}}}};
  const Packing halves = {WireFormat::kBf16, {{{4, 6}}}};
  const Packing none = {.parts = std::vector<FlatRange>()};
  EXPECT_FALSE(shard_.Absorb({Samples(2, 0, 1, 2), 2, 1, Filled(3, 1), two}));
  ASSERT_TRUE(shard_.Absorb({Samples(2, 0, 1, 2), 2, 1, Filled(2, 1), two}));
  ASSERT_TRUE(shard_.Absorb({Samples(2, 1, 2, 2), 2, 1, Pack(halves, Filled(10, 2)), halves}));
  ASSERT_TRUE(shard_.Absorb({Samples(2, 0, 2, 2), 0, 1, {}, none}));
  EXPECT_THAT(shard_.Sum(2).As<float>(), ElementsAre(0, 0, 0, 1, 3, 2, 0, 0, 0, 0));
  EXPECT_THAT(shard_.Sum(0).As<float>(), Each(0));
  EXPECT_THAT(shard_.Summary().squared_norms, ElementsAre(0, 14));
}

TEST_F(ShardTest, EachLeaseCountsOnceInAnyOrderAndHoweverOftenItIsPushed) {
  std::mt19937 random(1);
  for (int64_t step = 1; step <= 50; ++step) {
    std::vector<Push> pushes;
    for (const auto& [begin, end] : {std::pair(0, 1), {1, 3}, {3, 7}}) {
      for (const int chunk : {0, 2}) {
        const Push push{Samples(step, begin, end, 7), chunk, step - 1,
                        Filled(Size(chunk), static_cast<float>(end - begin))};
        pushes.insert(pushes.end(), 1 + random() % 3, push);
      }
    }
    std::ranges::shuffle(pushes, random);
    EXPECT_FALSE(shard_.summed());
    for (const Push& push : pushes) ASSERT_TRUE(shard_.Absorb(push));
    ASSERT_TRUE(shard_.summed());
    EXPECT_THAT(shard_.Summary().squared_norms, ElementsAre(64 * 49, 10 * 49));
    shard_.Apply({{step}, false});
    ASSERT_EQ(shard_.version(), step);
  }
  EXPECT_THAT(shard_.Weights(0).As<float>(), Each(1)) << "skipped steps moved the weights";
}

TEST_F(ShardTest, RefusesWhatDoesNotFitAndIgnoresAClosedStep) {
  EXPECT_FALSE(shard_.Absorb({Samples(1, 0, 1, 1), 1, 0, Filled(64, 1)}));
  EXPECT_FALSE(shard_.Absorb({Samples(1, 0, 1, 1), 4, 0, Filled(64, 1)}));
  EXPECT_FALSE(shard_.Absorb({Samples(1, 0, 1, 1), 2, 0, Filled(64, 1)}));
  EXPECT_FALSE(shard_.Absorb({Samples(2, 0, 1, 1), 0, 0, Filled(64, 1)}));
  shard_.Apply({{1, 1}, true, 1, 0.1});
  EXPECT_EQ(shard_.version(), 0) << "a step that is not summed was committed";
  PushWholeStep(1);
  shard_.Apply({{1, 1}, true, 1, 0.1});
  PushWholeStep(1);
  EXPECT_FALSE(shard_.summed());
}

TEST_F(ShardTest, ACommitAppliesOnceAndLeavesLentWeightsAlone) {
  const Payload lent = shard_.Weights(0);
  const void* not_lent = shard_.Weights(2).bytes().data();
  PushWholeStep(1);
  shard_.Apply({{1, 1}, true, 1, 0.25});
  PushWholeStep(2);
  shard_.Apply({{1, 1}, true, 1, 0.25});
  EXPECT_THAT(lent.As<float>(), Each(1));
  EXPECT_THAT(shard_.Weights(0).As<float>(), Each(FloatNear(0.75, 1e-6)));
  EXPECT_THAT(shard_.Weights(2).As<float>(), Each(FloatNear(0.75, 1e-6)));
  EXPECT_EQ(shard_.Weights(2).bytes().data(), not_lent);
}

TEST_F(ShardTest, AHeldVersionOutlastsCommitsUntilItIsLetGo) {
  shard_.SetHold(Hold{0, 0});
  PushWholeStep(1);
  shard_.Apply({{1, 1}, true, 1, 0.25});
  EXPECT_EQ(shard_.State(0, 0)->As<float>()[0], 1);
  shard_.SetHold(Hold{0, 1});
  EXPECT_FALSE(shard_.State(0, 0));
  EXPECT_TRUE(shard_.State(2, 0));
  shard_.SetHold(std::nullopt);
  EXPECT_FALSE(shard_.State(2, 0));

  Shard copy = Make({.shards = 2}, /*first_version=*/1);
  EXPECT_FALSE(copy.Restore({0, 0, *shard_.State(0, 1)}));
  for (const int chunk : {0, 2}) ASSERT_TRUE(copy.Restore({chunk, 1, *shard_.State(chunk, 1)}));
  EXPECT_EQ(copy.State(2, 1)->bytes(), shard_.State(2, 1)->bytes());
}

TEST_F(ShardTest, AHoldFromAnyChunkNumberIsSafe) {
  shard_.SetHold(Hold{0, -5});
  PushWholeStep(1);
  shard_.Apply({{1}, false});
  EXPECT_TRUE(shard_.State(0, 0));
  shard_.SetHold(Hold{0, INT32_MAX});
  EXPECT_FALSE(shard_.State(2, 0));
}

TEST_F(ShardTest, AFrozenChunkHasNoGradientAndNoMoments) {
  ParameterList parameters;
  parameters.Add("frozen", {10}, true);
  parameters.Add("trained", {10}, true);
  parameters.Freeze(0);
  Shard shard({ChunkLayout(parameters)}, *Optimizer::Create(Config(), parameters),
              HostStoreFactory(1));
  for (const int chunk : {0, 1}) {
    shard.Absorb({{1, LeaseKind::kInitialize, 0, 0, 1, 1}, chunk, 0, Filled(10, 1)});
  }
  EXPECT_FALSE(shard.Absorb({Samples(1, 0, 1, 1), 1, 0, Filled(10, 1)}));
  ASSERT_TRUE(shard.Absorb({Samples(1, 0, 1, 1), 0, 0, Filled(10, 1)}));
  shard.Apply({{1, 1}, true, 1, 0.25});
  EXPECT_THAT(shard.Weights(0).As<float>(), Each(testing::Lt(0.8)));
  EXPECT_EQ(shard.State(1, 1)->bytes(), Filled(10, 1).bytes());
}

TEST_F(ShardTest, FixedPointSumsAreExactInAnyOrder) {
  // In fp32, the small one would be lost or not, depending on when it came.
  std::vector<int64_t> addends = {-(int64_t{1} << 60), int64_t{3} << 20, int64_t{1} << 60};
  do {
    Shard shard = Make({.shard = 2, .shards = 3, .fixed_point = true});
    shard.Absorb({{1, LeaseKind::kInitialize, 0, 0, 1, 1}, 2, 0, Filled(10, 1)});
    for (int i = 0; i < 3; ++i) {
      const auto values = std::make_shared<std::vector<int64_t>>(10, addends[i]);
      ASSERT_TRUE(
          shard.Absorb({Samples(1, i, i + 1, 3), 2, 0, {values, absl::MakeConstSpan(*values)}}));
    }
    EXPECT_THAT(shard.Sum(2).As<float>(), Each(3 * 0x1p-20F));
  } while (std::ranges::next_permutation(addends).found);
}

}  // namespace
}  // namespace shoal::ps
