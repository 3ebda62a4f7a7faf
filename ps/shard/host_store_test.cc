#include "ps/shard/host_store.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <utility>
#include <vector>

#include "common/protocol/packing.h"
#include "ps/shard/test_support.h"

namespace shoal::ps {
namespace {

INSTANTIATE_TEST_SUITE_P(Host, ShardStoreTest, testing::Values(HostStoreFactory(1)));

TEST(HostStore, SharesOnlyAPrimarysMemoryAndStampsWhatAnUpdateOverwrites) {
  ParameterList parameters;
  parameters.Add("bias", {10}, false);
  for (const bool backup : {false, true}) {
    const std::unique_ptr<ShardStore> store = HostStoreFactory(1)(
        {.layout = ChunkLayout(parameters), .backup = backup, .shares_memory = true});
    store->Fill(0, Filled(10, 1));
    // A reader in another process knows the stamp, but holds no payload.
    const Payload::Home home = store->ReadWeights(0, {}).home();
    ASSERT_EQ(home.segment == nullptr, backup);
    if (backup) continue;
    store->Add(1, {{0, Filled(10, 1), {}, true, true}});
    EXPECT_EQ(*home.stamp, home.stamp_value);
    store->Update(1, {{10, StatisticCoefficients{1, 1}}});
    EXPECT_NE(*home.stamp, home.stamp_value);
  }
}

// A store whose update adds the sum to the weights, and what its weights should be.
class CountingStore {
 public:
  CountingStore(int64_t size, int threads) : plan_{{size, StatisticCoefficients{1, 1}}} {
    ParameterList parameters;
    parameters.Add("all", {size}, false);
    layout_ = ChunkLayout(parameters);
    store_ = HostStoreFactory(threads)({.layout = layout_});
    for (int index = 0; index < chunks(); ++index) store_->Fill(index, Whole(index, 0));
  }

  ShardStore& store() { return *store_; }
  int chunks() const { return layout_.chunks(); }
  Payload Whole(int index, float value) const { return Filled(layout_.Size(index), value); }

  // Adds 1 to the chunk's sum. One addend has no values, so the sum must be cleared if it is first.
  void Push(int index, bool empty_first) {
    const Packing none = {.parts = std::vector<FlatRange>()};
    if (empty_first) store_->Add(version_ + 1, {{index, {}, none, true, false}});
    store_->Add(version_ + 1, {{index, Whole(index, 1), {}, !empty_first, true}});
  }
  void Step() {
    for (int index = 0; index < chunks(); ++index) Push(index, false);
    Commit();
  }
  void Commit() {
    store_->Update(++version_, plan_);
    store_->DropSums(version_);
  }
  float weight() const { return static_cast<float>(version_); }

 private:
  UpdatePlan plan_;
  ChunkLayout layout_;
  std::unique_ptr<ShardStore> store_;
  int64_t version_ = 0;
};

TEST(HostStore, RoundsAChunkOnceForAllReadersIntoTheMemoryOfItsSum) {
  CountingStore counting(1000, 1);
  const Packing halves = {WireFormat::kBf16};
  counting.Push(0, false);
  const void* const sum = counting.store().ReadSum(1, 0).bytes().data();
  for (int step = 0; step < 3; ++step) {
    counting.Step();
    const Payload first = counting.store().ReadWeights(0, halves);
    const Payload second = counting.store().ReadWeights(0, halves);
    EXPECT_EQ(static_cast<const void*>(first.bytes().data()), sum);
    EXPECT_EQ(static_cast<const void*>(second.bytes().data()), sum);
    EXPECT_TRUE(first.bytes() == Pack(halves, counting.Whole(0, counting.weight())).bytes());
  }
}

// The larger store updates in the background, while reads, pushes and holds come in any order.
TEST(HostStore, EveryReadShowsTheLastUpdateAndNeverChanges) {
  for (const auto& [size, threads] : {std::pair(1000, 1), {600'000, 1}, {1'600'000, 3}}) {
    std::mt19937 random(size);
    CountingStore counting(size, threads);
    ShardStore& store = counting.store();
    std::vector<std::pair<Payload, Payload>> kept;  // A payload, and what it should begin with.
    const auto read = [&] {
      const int index = static_cast<int>(random() % counting.chunks());
      const Packing packing = {random() % 3 == 0 ? WireFormat::kFp32 : WireFormat::kBf16};
      const Payload expected = counting.Whole(index, counting.weight());
      kept.emplace_back(store.ReadWeights(index, packing), Pack(packing, expected));
      if (random() % 8 == 0) kept.emplace_back(store.ReadState(index), expected);
    };
    for (int step = 1; step <= 8; ++step) {
      if (random() % 4 == 0) {
        store.HoldState();
        const int last = counting.chunks() - 1;
        kept.emplace_back(store.ReadHeldState(last), counting.Whole(last, counting.weight()));
      }
      for (int count = static_cast<int>(random() % 2) * 20; count > 0; --count) read();
      for (int index = counting.chunks() - 1; index >= 0; --index) {
        counting.Push(index, random() % 2 == 0);
        if (random() % 4 == 0) read();
        if (random() % 8 == 0) {
          kept.emplace_back(store.ReadSum(step, index), counting.Whole(index, 1));
        }
      }
      counting.Commit();
      std::ranges::shuffle(kept, random);
      for (const auto& [payload, expected] : kept) {
        ASSERT_TRUE(payload.bytes().starts_with(expected.bytes())) << size << ", step " << step;
      }
      kept.resize(kept.size() / 3);
    }
  }
}

TEST(HostStore, AChunkThatStaysThroughAResizeKeepsItsMemoryAndItsSegment) {
  ParameterList parameters;
  parameters.Add("weight", {4 * 64}, true);
  const auto make = [&](int shards, bool backup) {
    return HostStoreFactory(1)({.layout = ChunkLayout(parameters),
                                .shards = shards,
                                .backup = backup,
                                .shares_memory = true});
  };
  std::unique_ptr<ShardStore> former = make(/*shards=*/2, /*backup=*/false);
  for (const int index : {0, 1}) former->Fill(index, Filled(64, 5));
  const char* const memory = former->ReadState(1).bytes().data();
  EXPECT_FALSE(make(/*shards=*/1, /*backup=*/true)->Share(2, *former, 1));

  const std::unique_ptr<ShardStore> whole = make(/*shards=*/1, /*backup=*/false);
  ASSERT_TRUE(whole->Share(2, *former, 1));
  whole->Fill(3, Filled(64, 6));
  former.reset();
  EXPECT_EQ(whole->ReadState(2).bytes().data(), memory);
  EXPECT_EQ(whole->ReadState(2).As<float>()[63], 5);
  EXPECT_EQ(whole->ReadState(2).home().segment, whole->ReadState(3).home().segment);
}

}  // namespace
}  // namespace shoal::ps
