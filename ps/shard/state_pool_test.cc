#include "ps/shard/state_pool.h"

#include <gtest/gtest.h>

#include <map>
#include <vector>

namespace shoal::ps {
namespace {

TEST(StatePoolTest, ThePageGenerationChangesExactlyWhenASlotHasLostItsPages) {
  constexpr int kSlots = 12;
  StatePool pool(kSlots, /*longest=*/1);
  std::map<const float*, uint64_t> generations;
  std::vector<StatePool::Arrays> held(kSlots);
  for (StatePool::Arrays& arrays : held) {
    arrays = pool.Allocate(1);
    arrays[0] = 1;
    generations[arrays.get()] = StatePool::PageGeneration(pool.Lend(arrays, 1));
    pool.Invalidate(arrays);
  }
  held.assign(kSlots, nullptr);
  int lost = 0;
  for (StatePool::Arrays& arrays : held) {
    arrays = pool.Allocate(1);
    const bool changed =
        StatePool::PageGeneration(pool.Lend(arrays, 1)) != generations.at(arrays.get());
    EXPECT_EQ(changed, arrays[0] == 0);
    lost += changed ? 1 : 0;
  }
  EXPECT_GT(lost, 0);
  EXPECT_LT(lost, kSlots);
}

}  // namespace
}  // namespace shoal::ps
