#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "ps/coordinator/test_support.h"

namespace shoal::ps {
namespace {

using ::testing::ElementsAre;

// How many orders a worker gets with each of the three heartbeats after it has been admitted.
std::vector<int64_t> OrdersAfterAdmission(int workers) {
  ParameterList parameters;
  parameters.Add("weight", {4}, /*decays=*/true);
  ScriptedJob job(Config(), parameters);
  const PeerId last = ScriptedJob::kFirstWorker + workers - 1;
  for (PeerId id = ScriptedJob::kFirstWorker + 1; id <= last; ++id) job.AddWorker(id);
  job.coordinator.TakeMessages();
  std::vector<int64_t> orders;
  for (int beat = 1; beat <= 3; ++beat) {
    job.coordinator.Tick(absl::Time() + beat * kHeartbeatInterval);
    orders.push_back(std::ranges::count(job.coordinator.TakeMessages(), last, &Message::to));
  }
  return orders;
}

TEST(HeartbeatTest, OnlyAmongManyWorkersDoesAFreshOrderStandForTheNextHeartbeat) {
  EXPECT_THAT(OrdersAfterAdmission(4), ElementsAre(1, 1, 1));
  EXPECT_THAT(OrdersAfterAdmission(40), ElementsAre(0, 1, 1));
}

}  // namespace
}  // namespace shoal::ps
