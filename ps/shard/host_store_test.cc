#include "ps/shard/host_store.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace shoal::ps
