#include "ps/shard/background_pass.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <new>
#include <numeric>
#include <random>

namespace shoal::ps {
namespace {

TEST(BackgroundPass, VisitsEachNumberOnceWhateverIsAwaitedFirst) {
  for (int seed = 0; seed < 40; ++seed) {
    std::vector<int> order(50);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, std::mt19937(seed));
    std::vector<int> visits(order.size());
    const auto held = std::make_shared<int>();
    BackgroundPass pass(50, seed % 4, [&](int number) { ++visits[number]; }, held);
    for (const int number : order) {
      pass.Await(number);
      EXPECT_EQ(visits[number], 1);
    }
    EXPECT_THAT(visits, testing::Each(1));
    EXPECT_EQ(held.use_count(), 1);
  }
}

TEST(BackgroundPass, AResultDoesNotWaitForAnotherVisit) {
  std::promise<void> begun;
  std::promise<void> may_end;
  std::vector<int> visits(3);
  BackgroundPass pass(3, 1, [&](int number) {
    if (number == 1) {
      begun.set_value();
      may_end.get_future().wait();
    }
    ++visits[number];
  });
  begun.get_future().wait();
  pass.Await(0);
  pass.Await(2);
  EXPECT_THAT(visits, testing::ElementsAre(1, 0, 1));
  may_end.set_value();
  pass.Await(1);
  EXPECT_EQ(visits[1], 1);
}

TEST(BackgroundPass, ALackOfMemoryReachesWhoeverAwaitsTheVisit) {
  BackgroundPass pass(3, 2, [](int number) {
    if (number == 1) throw std::bad_alloc();
  });
  pass.Await(2);
  EXPECT_THROW(pass.Await(1), std::bad_alloc);
}

}  // namespace
}  // namespace shoal::ps
