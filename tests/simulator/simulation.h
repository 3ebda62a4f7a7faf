#ifndef TESTS_SIMULATOR_SIMULATION_H_
#define TESTS_SIMULATOR_SIMULATION_H_

#include <cstdint>
#include <ostream>
#include <string>

#include "tests/simulator/world.h"

namespace shoal::simulator {

struct Verdict {
  // Empty if every invariant held. Else the first that did not, the seed, and how to replay it.
  std::string failure;
  Counts counts;
};

// Runs the real coordinator, shards and workers through the job and the faults that `seed` picks,
// in one thread and on a virtual clock. The same seed gives the same run.
Verdict Simulate(uint64_t seed, std::ostream* trace = nullptr);

// What a steady step costs the coordinator, heartbeats included.
struct StepCost {
  std::string failure;
  double messages = 0;  // Messages that it gets and sends.
  double cpu_seconds = 0;
  double virtual_seconds = 0;
};

// Runs with no faults, and with workers of which the slowest take twice as long as the
// fastest. Each worker has about 8 samples a step, or a quarter of a second.
StepCost MeasureSteps(int workers, int max_staleness, int servers = 8);

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_SIMULATION_H_
