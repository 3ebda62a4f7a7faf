#include "ps/coordinator/hosting_wait.h"

#include <gtest/gtest.h>

#include <vector>

namespace shoal::ps {
namespace {

constexpr int kForever = 1000;

class HostingWaitTest : public testing::Test {
 protected:
  // How many seconds a term waits if nothing changes.
  int Seconds() const {
    HostingWait wait;
    int seconds = 0;
    while (seconds < kForever &&
           wait.Lasts(config_, roster_, roster_.Fenced(0), absl::Seconds(seconds))) {
      ++seconds;
    }
    return seconds;
  }
  void AddServerOf(PeerId worker) {
    roster_.Add(worker + 100, {{.role = Role::kServer, .hosted_by = worker}});
  }

  Config config_;
  Roster roster_{2};
};

TEST_F(HostingWaitTest, AutoWaitsForTheFirstOfferAndACpuJobForNothing) {
  EXPECT_EQ(Seconds(), kForever);
  roster_.Add(3, {});
  AddServerOf(3);
  EXPECT_EQ(Seconds(), kForever);
  roster_.Add(4, {.hardware = "a GPU without room"});
  EXPECT_EQ(Seconds(), 1);
  config_.cluster.device = DeviceKind::kCpu;
  EXPECT_EQ(Seconds(), 0);
  config_.cluster.device = DeviceKind::kCuda;
  roster_.Find(3)->hardware = "a GPU";
  EXPECT_EQ(Seconds(), 0);
}

TEST_F(HostingWaitTest, GpuWaitsForAWorkerThatIsLoadingButNotForEver) {
  config_.cluster = {.servers = 3, .workers = 2, .shards_on = ShardsOn::kGpu};
  roster_.Add(3, {.hardware = "a GPU"});
  AddServerOf(3);
  EXPECT_EQ(Seconds(), 5);
  roster_.Add(4, {});
  AddServerOf(4);
  EXPECT_EQ(Seconds(), 120);
  roster_.Find(4)->hardware = "a GPU";
  EXPECT_EQ(Seconds(), 0);
}

}  // namespace
}  // namespace shoal::ps
