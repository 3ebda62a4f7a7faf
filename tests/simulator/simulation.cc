#include "tests/simulator/simulation.h"

#include <ctime>

#include "absl/strings/str_cat.h"
#include "tests/simulator/cluster.h"
#include "tests/simulator/faults.h"
#include "tests/simulator/resizes.h"
#include "tests/simulator/scenario.h"

namespace shoal::simulator {
namespace {

absl::Duration CpuTime() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::DurationFromTimespec(time);
}

}  // namespace

Verdict Simulate(uint64_t seed, std::ostream* trace) {
  World world(seed, trace);
  const Scenario scenario = Scenario::Draw(world.random());
  if (world.tracing()) world.Trace(scenario.Description());
  Cluster cluster(world, scenario);
  Faults faults(world, scenario, cluster);
  Resizes resizes(world, scenario, cluster);
  while (!cluster.done() && world.failure().empty()) {
    faults.Inject();
    resizes.Inject();
    world.RunNext();
  }
  if (world.failure().empty()) return {"", world.counts()};
  return {absl::StrCat("seed ", seed, ": ", world.failure(), "\n  ", scenario.Description(),
                       "\n  replay: tools/bazel run //tests/simulator:simulate -- trace ", seed),
          world.counts()};
}

StepCost MeasureSteps(int workers, int max_staleness, int servers) {
  constexpr int64_t kWarmSteps = 10;
  constexpr int64_t kMeasuredSteps = 20;
  Scenario scenario{ToyConfig(), /*parameters=*/512};
  Config& config = scenario.config;
  config.cluster.servers = servers;
  config.cluster.workers = workers;
  config.cluster.mode = max_staleness > 0 ? Mode::kAsync : Mode::kSync;
  config.cluster.max_staleness = max_staleness;
  config.train.global_batch_size = 8 * int64_t{workers};
  config.train.max_steps = 2 * kWarmSteps + kMeasuredSteps;
  scenario.train_samples = 4 * config.train.global_batch_size;
  scenario.seconds_per_sample = 0.02;
  scenario.slowest_worker = 2;

  World world(0, nullptr);
  Cluster cluster(world, scenario);
  const Faults faults(world, scenario, cluster);
  auto run_to = [&](int64_t step) {
    while (cluster.history().last_step() < step && world.failure().empty()) world.RunNext();
  };
  run_to(kWarmSteps);
  const int64_t messages = cluster.coordinator_messages();
  const absl::Duration began = world.now();
  absl::Duration cpu;
  cluster.coordinator_meter = [&cpu](const std::function<void()>& action) {
    // Reading the clock costs about as much as a message, so an empty interval is taken off.
    const absl::Duration empty = CpuTime();
    const absl::Duration before = CpuTime();
    action();
    cpu += CpuTime() - before - (before - empty);
  };
  run_to(kWarmSteps + kMeasuredSteps);
  return {world.failure(),
          static_cast<double>(cluster.coordinator_messages() - messages) / kMeasuredSteps,
          absl::ToDoubleSeconds(cpu) / kMeasuredSteps,
          absl::ToDoubleSeconds(world.now() - began) / kMeasuredSteps};
}

}  // namespace shoal::simulator
