#include "tests/simulator/prediction/prediction.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "tests/simulator/prediction/machine_links.h"
#include "tests/simulator/prediction/shared_cores.h"
#include "tests/simulator/random.h"

namespace shoal::simulator {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

constexpr int64_t kMebibyte = 1 << 20;

// One worker and one server, whose link takes a second for the model's 24 chunks in fp32.
PlannedJob OneWorker() {
  return {.separate_servers = true,
          .link_mbit = 24 * kMebibyte * 8 / 1e6,
          .parameters = 6 * kMebibyte,
          .batch = 8,
          .steps = 2};
}

double StepOf(const PlannedJob& job) { return PredictStepSeconds(job).value(); }

TEST(PredictionTest, AStepWithoutOverlapIsTheSumOfItsParts) {
  PlannedJob job = OneWorker();
  EXPECT_NEAR(StepOf(job), 2, 0.001);
  job.forward_seconds = 0.5 / 8;
  job.backward_seconds = 1.0 / 8;
  job.lease_seconds = 0.25;
  EXPECT_NEAR(StepOf(job), 3.75, 0.001);
  job.wire = WireFormat::kBf16;
  EXPECT_NEAR(StepOf(job), 2.75, 0.001);
  job.embedding_parameters = job.parameters * 2 / 3;
  job.embedding_share = 0.25;
  EXPECT_NEAR(StepOf(job), 2.25, 0.001);
}

TEST(PredictionTest, OnlyTheFirstForwardAndTheLastBackwardPassHideTransfers) {
  PlannedJob job = OneWorker();
  job.layers = 6;
  job.forward_seconds = job.backward_seconds = 2.0 / 8;
  // The first layer's pull and push are not hidden.
  EXPECT_NEAR(StepOf(job), 4 + 2.0 / 6, 0.01);
  // With passes of half a second, all that is hidden is five of their six layers.
  job.micro_batch = 2;
  EXPECT_NEAR(StepOf(job), 4 + 2 * (1 - 0.5 * 5 / 6), 0.01);
}

TEST(PredictionTest, OneServersLinkCarriesEveryWorkersBytes) {
  PlannedJob job = OneWorker();
  job.workers = 4;
  job.forward_seconds = 0.1;
  EXPECT_NEAR(StepOf(job), 8 + 0.2, 0.25);
  // Beside each worker, a shard spares it a quarter of the model, and each link works both ways.
  job.servers = 4;
  job.separate_servers = false;
  EXPECT_NEAR(StepOf(job), 2 * 0.75 + 0.2, 0.01);
}

TEST(PredictionTest, TheCreditLimitsWhatCrossesALongLink) {
  PlannedJob job = OneWorker();
  job.link_mbit = 1e7;
  job.latency_seconds = 0.05;
  // A pull and a push each take six round trips of 4 MiB, and a result and a lease one more.
  EXPECT_NEAR(StepOf(job), 13 * 0.1, 0.005);
  job.wire = WireFormat::kBf16;
  EXPECT_NEAR(StepOf(job), 7 * 0.1, 0.005);
}

TEST(PredictionTest, ProcessesTakeTimeOverTheirValues) {
  PlannedJob job = OneWorker();
  const auto parameters = static_cast<double>(job.parameters);
  job.update_rate = parameters / 2;
  // The pull follows the update by one chunk.
  EXPECT_NEAR(StepOf(job), 2 + 1.0 / 24 + 1, 0.005);
  job.link_mbit = 1e7;
  job.update_rate = PlannedJob::kUnlimited;
  job.sum_rate = parameters;
  EXPECT_NEAR(StepOf(job), 1, 0.005);
  job.sum_rate = PlannedJob::kUnlimited;
  job.copy_rate = parameters;
  EXPECT_NEAR(StepOf(job), 2, 0.005);
}

TEST(PredictionTest, TasksShareCoresEvenly) {
  World world(0, nullptr);
  SharedCores cores(world, 2);
  std::vector<double> ends;
  for (const double seconds : {1, 1, 1, 3}) {
    cores.Run(seconds, [&] { ends.push_back(absl::ToDoubleSeconds(world.now())); });
  }
  while (ends.size() < 4) world.RunNext();
  EXPECT_THAT(ends, ElementsAre(DoubleNear(2, 1e-6), DoubleNear(2, 1e-6), DoubleNear(2, 1e-6),
                                DoubleNear(4, 1e-6)));
}

TEST(PredictionTest, ConnectionsKeepTheirOrderAndNoLinkExceedsItsRate) {
  constexpr int kMachines = 4;
  constexpr double kBytesPerSecond = 1e6;
  for (uint64_t seed = 0; seed < 20; ++seed) {
    World world(seed, nullptr);
    MachineLinks links(world, kMachines, kBytesPerSecond, absl::Milliseconds(seed));
    std::vector<MachineLinks::Connection> connections;
    connections.reserve(kMachines * kMachines);
    for (int pair = 0; pair < kMachines * kMachines; ++pair) {
      connections.emplace_back(pair / kMachines, pair % kMachines);
    }
    std::vector<int> last_arrived(connections.size(), -1);
    std::vector<double> sent(kMachines);
    std::vector<double> received(kMachines);
    int under_way = 0;
    for (int parcel = 0; parcel < 100; ++parcel) {
      const int64_t from = world.random().Between(0, kMachines - 1);
      const int64_t to = (from + world.random().Between(1, kMachines - 1)) % kMachines;
      const int64_t bytes = world.random().Chance(0.3) ? 0 : world.random().Between(1, 100'000);
      const int64_t pair = from * kMachines + to;
      ++under_way;
      links.Send(connections[pair], bytes, [&, parcel, from, to, bytes, pair] {
        --under_way;
        EXPECT_LT(std::exchange(last_arrived[pair], parcel), parcel);
        const double possible = absl::ToDoubleSeconds(world.now()) * kBytesPerSecond + 1;
        EXPECT_LE(sent[from] += static_cast<double>(bytes), possible);
        EXPECT_LE(received[to] += static_cast<double>(bytes), possible);
      });
    }
    while (under_way > 0) world.RunNext();
  }
}

}  // namespace
}  // namespace shoal::simulator
