// The contract of ShardStore. These tests name no implementation: see ShardStoreTest.
#include "ps/shard/shard_store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "common/optimizer/host_update.h"
#include "common/protocol/packing.h"
#include "ps/shard/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

// Returns the first of two shards of 138 parameters, with weights of 1. Index 0 is chunk 0, which
// has 64 values, and index 1 is chunk 2, which has 10.
std::unique_ptr<ShardStore> SmallStore(const StoreFactory& make_store, bool fixed_point = false) {
  ParameterList parameters;
  parameters.Add("bias", {138}, false);
  auto store =
      make_store({.layout = ChunkLayout(parameters), .shards = 2, .fixed_point = fixed_point});
  store->Fill(0, Filled(64, 1));
  store->Fill(1, Filled(10, 1));
  return store;
}

void AddWholeStep(ShardStore& store, int64_t step, float value) {
  store.Add(step, {{0, Filled(64, value), {}, true, true}, {1, Filled(10, value), {}, true, true}});
}

void AddToWeights(ShardStore& store, int64_t step, float value) {
  AddWholeStep(store, step, value);
  store.Update(step, {{138, StatisticCoefficients{1, 1}}});
  store.DropSums(step);
}

TEST_P(ShardStoreTest, WeightsAloneAreFilledWithMomentsOfZero) {
  const auto store = SmallStore(GetParam());
  std::vector<float> expected(30);
  std::fill_n(expected.begin(), 10, 1);
  EXPECT_THAT(store->ReadState(1).As<float>(), ElementsAreArray(expected));
  EXPECT_EQ(store->status(), absl::OkStatus());
}

TEST_P(ShardStoreTest, ReadsWeightsInThePackingThatIsAskedFor) {
  const Packing packing = {WireFormat::kBf16, {{{2, 5}}}};
  EXPECT_THAT(SmallStore(GetParam())->ReadWeights(1, packing).As<uint16_t>(),
              ElementsAre(0x3F80, 0x3F80, 0x3F80));
}

TEST_P(ShardStoreTest, ASumStartsFromZeroWhateverAnEarlierStepLeft) {
  const auto store = SmallStore(GetParam());
  AddWholeStep(*store, 1, 7);
  store->DropSums(1);
  const Packing two = {.parts = {{{3, 5}}}};
  const Packing halves = {WireFormat::kBf16, {{{4, 6}}}};
  const Packing none = {.parts = std::vector<FlatRange>()};
  store->Add(2, {{1, Filled(2, 1), two, true, false}, {0, {}, none, true, true}});
  store->Add(2, {{1, Pack(halves, Filled(10, 2)), halves, false, true}});
  EXPECT_THAT(store->ReadSum(2, 1).As<float>(), ElementsAre(0, 0, 0, 1, 3, 2, 0, 0, 0, 0));
  EXPECT_THAT(store->ReadSum(2, 0).As<float>(), Each(0));
  EXPECT_THAT(store->SquaredNorms(2), ElementsAre(0, 14));
}

TEST_P(ShardStoreTest, SumsGradientsInInt8) {
  const auto store = SmallStore(GetParam());
  const Packing whole = {WireFormat::kInt8};
  const Packing parts = {WireFormat::kInt8, {{{1, 2}, {8, 10}}}};
  store->Add(1, {{1, Pack(whole, Filled(10, 127)), whole, true, false}});
  store->Add(1, {{1, Pack(parts, Filled(10, -254)), parts, false, true},
                 {0, Pack(parts, Filled(10, INFINITY)), parts, true, true}});
  EXPECT_THAT(store->ReadSum(1, 1).As<float>(),
              ElementsAre(127, -127, 127, 127, 127, 127, 127, 127, -127, -127));
  EXPECT_THAT(store->SquaredNorms(1), ElementsAre(testing::IsNan(), 10 * 127 * 127));
}

TEST_P(ShardStoreTest, OpenStepsHaveSumsOfTheirOwn) {
  const auto store = SmallStore(GetParam());
  AddWholeStep(*store, 2, 3);
  AddWholeStep(*store, 1, NAN);
  EXPECT_THAT(store->SquaredNorms(1), Each(testing::IsNan()));
  store->DropSums(1);
  EXPECT_THAT(store->SquaredNorms(2), ElementsAre(64 * 9, 10 * 9));
}

TEST_P(ShardStoreTest, FixedPointSumsAreExactInAnyOrder) {
  std::vector<int64_t> addends = {-(int64_t{1} << 60), int64_t{3} << 20, int64_t{1} << 60};
  do {
    const auto store = SmallStore(GetParam(), /*fixed_point=*/true);
    for (int i = 0; i < 3; ++i) {
      store->Add(1, {{1, MakePayload(std::vector(10, addends[i])), {}, i == 0, i == 2}});
    }
    EXPECT_THAT(store->ReadSum(1, 1).As<float>(), Each(3 * 0x1p-20F));
  } while (std::ranges::next_permutation(addends).found);
}

TEST_P(ShardStoreTest, AReturnedPayloadOutlastsUpdatesAndTheStore) {
  auto store = SmallStore(GetParam());
  AddWholeStep(*store, 1, 5);
  const Payload sum = store->ReadSum(1, 0);
  const Payload weights = store->ReadWeights(0, {});
  store->DropSums(1);
  AddToWeights(*store, 2, 2);
  EXPECT_THAT(store->ReadWeights(0, {}).As<float>(), Each(3));
  store.reset();
  EXPECT_THAT(sum.As<float>(), Each(5));
  EXPECT_THAT(weights.As<float>(), Each(1));
}

TEST_P(ShardStoreTest, HeldStateOutlastsUpdatesUntilTheNextHold) {
  const auto store = SmallStore(GetParam());
  store->HoldState();
  AddToWeights(*store, 1, 2);
  store->ReleaseHeldState(1);
  AddToWeights(*store, 2, 2);
  EXPECT_EQ(store->ReadHeldState(1).As<float>()[0], 1);
  store->HoldState();
  AddToWeights(*store, 3, 2);
  EXPECT_EQ(store->ReadHeldState(0).As<float>()[0], 5);
  EXPECT_EQ(store->ReadState(0).As<float>()[0], 7);
}

// The host's loops define the bits, for every rule and for chunks that span several tensors.
TEST_P(ShardStoreTest, GivesTheBitsOfTheHostsLoops) {
  ParameterList parameters;
  parameters.Add("all", {40'001}, true);
  const StoreSpec spec{.layout = ChunkLayout(parameters), .shard = 1, .shards = 2};
  const AdamwCoefficients adamw = {0.3F, 0.999F, 0.1F, 0.999F, 0.001F, 0.01F, 3.0F, 1e-8F, 0.1F};
  const UpdatePlan plan = {{9'001, adamw},
                           {17'000, SgdCoefficients{0.3F, 0.01F, 0.9F, true, 0.1F}},
                           {24'000, StatisticCoefficients{0.9F, 0.1F}},
                           {31'003, NoUpdate(), {{0.25F, 0.5F}}},
                           {40'001, adamw, {{0.1F, 0.9F}}}};
  std::mt19937 random(1);
  const auto draw = [&](int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = std::uniform_real_distribution<float>()(random);
    return values;
  };

  const std::unique_ptr<ShardStore> store = GetParam()(spec);
  std::vector<std::vector<float>> states;
  std::vector<double> squared_norms;
  std::vector<TensorNorms> norms;
  for (int index = 0; index < spec.chunks(); ++index) {
    const int chunk = spec.ChunkAt(index);
    const int64_t size = spec.layout.Size(chunk);
    const std::vector<float> sum = draw(size);
    float* const at = states.emplace_back(draw(3 * size)).data();
    store->Fill(index, MakePayload(states.back()));
    store->Add(1, {{index, MakePayload(sum), {}, true, true}});
    const HostArrays<const float> before = {at, at + size, at + 2 * size};
    squared_norms.push_back(SquaredNorm(sum));
    std::ranges::copy(MeasureRange(plan, chunk, spec.layout.Offset(chunk), sum, before),
                      std::back_inserter(norms));
    UpdateRange(plan, spec.layout.Offset(chunk), sum, before, {at, at + size, at + 2 * size});
  }

  EXPECT_EQ(store->SquaredNorms(1), squared_norms);
  const auto fields = [](const TensorNorms& part) {
    return std::tuple(part.chunk, part.tensor, part.weights, part.direction);
  };
  ASSERT_FALSE(norms.empty());
  EXPECT_TRUE(std::ranges::equal(store->Measure(1, plan), norms, {}, fields, fields));
  store->HoldState();  // The update must now carry over what a rule does not write.
  store->Update(1, plan);
  for (int index = 0; index < spec.chunks(); ++index) {
    EXPECT_TRUE(store->ReadState(index).bytes() == MakePayload(states[index]).bytes()) << index;
  }
}

}  // namespace
}  // namespace shoal::ps
