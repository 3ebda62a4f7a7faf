#include "ps/coordinator/stuck_watch.h"

#include <gtest/gtest.h>

namespace shoal::ps {
namespace {

using ::absl::Seconds;

constexpr PeerId kWarm = 2;
constexpr PeerId kCold = 3;

Lease Train(int64_t step, int64_t samples) { return {1, LeaseKind::kTrain, step, 0, samples, 100}; }

// The first whole second at which the worker counts as stuck in a lease that it gets at 0.
int64_t SecondsUntilStuck(StuckWatch& watch, PeerId worker, const Lease& lease,
                          bool job_done = false) {
  watch.Review(worker, std::nullopt, job_done, {});
  int64_t seconds = 0;
  while (!watch.Review(worker, lease, job_done, Seconds(seconds))) ++seconds;
  return seconds;
}

TEST(StuckWatch, TheLimitFollowsEarlierLeasesAndDoublesWhenARoundSticksAgain) {
  StuckWatch watch(std::nullopt);
  EXPECT_EQ(SecondsUntilStuck(watch, kCold, Train(1, 10)), 3601);
  watch.OnResult(kWarm, {.lease = Train(1, 10), .compute_seconds = 1});
  EXPECT_EQ(SecondsUntilStuck(watch, kWarm, Train(2, 10)), 121);
  EXPECT_EQ(SecondsUntilStuck(watch, kWarm, Train(2, 10)), 241);
  EXPECT_EQ(SecondsUntilStuck(watch, kWarm, Train(3, 100)), 201);
  EXPECT_EQ(SecondsUntilStuck(watch, kCold, Train(4, 10)), 601);
  watch.OnResult(kWarm, {.lease = {1, LeaseKind::kEvaluate, 3, 0, 1, 1}, .compute_seconds = 1});
  EXPECT_EQ(SecondsUntilStuck(watch, kWarm, {1, LeaseKind::kEvaluate, 4, 0, 1, 1}), 3601);
  EXPECT_EQ(SecondsUntilStuck(watch, kWarm, {1, LeaseKind::kCollect, 4, 0, 1, 1}, true), 13);
}

TEST(StuckWatch, AGivenTimeoutStandsAndTimeWithoutComputingDoesNotCount) {
  StuckWatch watch(Seconds(5));
  EXPECT_FALSE(watch.Review(kCold, Train(1, 10), false, Seconds(0)));
  EXPECT_FALSE(watch.Review(kCold, std::nullopt, false, Seconds(4)));
  EXPECT_FALSE(watch.Review(kCold, Train(1, 10), false, Seconds(100)));
  EXPECT_EQ(watch.Review(kCold, Train(1, 10), false, Seconds(106)), Seconds(6));
}

}  // namespace
}  // namespace shoal::ps
