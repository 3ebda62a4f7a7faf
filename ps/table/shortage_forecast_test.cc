#include "ps/table/shortage_forecast.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace shoal::ps {
namespace {

constexpr int64_t kMiB = 1 << 20;

// A machine whose servers all take the same memory, of which one is watched.
class ForecastMachine {
 public:
  ForecastMachine(int64_t bytes, int servers)
      : forecast(
            [this] {
              ++probes;
              return free_bytes();
            },
            {.servers_on_machine = servers}),
        bytes_(bytes),
        servers_(servers) {}

  int64_t free_bytes() const {
    return bytes_ - other_programs - servers_ * (memory.stored_bytes + memory.held_bytes);
  }

  absl::Status After(absl::Duration time) { return forecast.Observe(memory, now += time); }

  ShortageForecast forecast;
  TableMemory memory = {.buckets = 1024, .filled_buckets = 1024};
  int64_t other_programs = 0;
  absl::Duration now;
  int probes = 0;

 private:
  int64_t bytes_;
  int servers_;
};

TEST(ShortageForecast, ReportsGrowthOfAnySpeedInTimeToStopAndNotLongBefore) {
  for (const int servers : {1, 4}) {
    for (const int64_t per_step : {kMiB / 8, 4 * kMiB, 100 * kMiB}) {
      for (const absl::Duration step : {absl::Milliseconds(100), absl::Seconds(3)}) {
        ForecastMachine machine(16'000 * kMiB, servers);
        while (!machine.forecast.shortage() && machine.free_bytes() > 0) {
          ASSERT_TRUE(machine.After(step).ok());
          machine.memory.stored_bytes += per_step;
        }
        EXPECT_GT(machine.free_bytes(), 64 * kMiB + servers * per_step);
        EXPECT_LT(machine.free_bytes(), 128 * kMiB + 12 * servers * per_step);
        EXPECT_EQ(machine.forecast.shortage().value().table_bytes,
                  machine.memory.stored_bytes - per_step);
        EXPECT_LE(machine.probes, 1 + 4 * absl::ToDoubleSeconds(machine.now));
      }
    }
  }
}

TEST(ShortageForecast, SmallOrSteadyTablesAreNotBlamedForOtherPrograms) {
  ForecastMachine small(1000 * kMiB, 1);
  small.other_programs = 940 * kMiB;
  for (; small.memory.stored_bytes < 60 * kMiB; small.memory.stored_bytes += kMiB) {
    ASSERT_TRUE(small.After(absl::Seconds(1)).ok());
  }
  EXPECT_FALSE(small.forecast.shortage());

  ForecastMachine steady(1000 * kMiB, 1);
  for (int step = 0; step < 100; ++step) {
    // Rows expire and come, and a checkpoint holds a few.
    steady.memory.stored_bytes = (500 - step % 20) * kMiB;
    steady.memory.held_bytes = step % 10 * kMiB;
    steady.other_programs = step < 10 ? 0 : 470 * kMiB;
    ASSERT_TRUE(steady.After(absl::Seconds(1)).ok());
  }
  EXPECT_FALSE(steady.forecast.shortage());
}

TEST(ShortageForecast, ReportsAHoldThatIsAboutToUseUpTheMemory) {
  ForecastMachine machine(1000 * kMiB, 1);
  machine.memory.stored_bytes = 700 * kMiB;
  while (!machine.forecast.shortage() && machine.free_bytes() > 0) {
    ASSERT_TRUE(machine.After(absl::Seconds(1)).ok());
    machine.memory.held_bytes += 10 * kMiB;
  }
  EXPECT_GE(machine.free_bytes(), 20 * kMiB);
}

// Fills 1,024 buckets of 2 MiB on each server.
absl::Status Fill(ForecastMachine& machine) {
  absl::Status status;
  for (machine.memory.filled_buckets = 0; status.ok() && machine.memory.filled_buckets < 1024;) {
    ++machine.memory.filled_buckets;
    machine.memory.stored_bytes += 2 * kMiB;
    status = machine.After(absl::Milliseconds(5));
  }
  return status;
}

TEST(ShortageForecast, SaysEarlyHowMuchACopyNeedsThatDoesNotFit) {
  ForecastMachine alone(1500 * kMiB, 1);
  EXPECT_THAT(Fill(alone).message(),
              testing::HasSubstr("needs about 2048 MiB and room to grow, and it can get 1500 MiB"));
  EXPECT_LT(alone.memory.filled_buckets, 10);

  ForecastMachine shared(3500 * kMiB, 2);
  EXPECT_TRUE(absl::IsResourceExhausted(Fill(shared)));
  EXPECT_GT(shared.free_bytes(), 0);
}

TEST(ShortageForecast, FillingDoesNotCountAsGrowth) {
  ForecastMachine machine(2150 * kMiB, 1);
  ASSERT_TRUE(Fill(machine).ok());
  ASSERT_TRUE(machine.After(absl::Seconds(1)).ok());
  EXPECT_FALSE(machine.forecast.shortage());
}

}  // namespace
}  // namespace shoal::ps
