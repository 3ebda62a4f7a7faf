#ifndef TESTS_SIMULATOR_PREDICTION_SHARED_CORES_H_
#define TESTS_SIMULATOR_PREDICTION_SHARED_CORES_H_

#include <cstdint>
#include <functional>
#include <map>

#include "absl/time/time.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// Cores that are divided evenly among the tasks under way, none of which can use more than one.
class SharedCores {
 public:
  SharedCores(World& world, int64_t cores) : world_(world), cores_(static_cast<double>(cores)) {}

  // Calls `done` once the task has had a core for `seconds`.
  void Run(double seconds, std::function<void()> done);

 private:
  // The part of a core that each task has now.
  double Share() const;
  void CatchUp();
  void ScheduleFirst();

  World& world_;
  double cores_;
  // The seconds of a core that a task would have had if it had always been there, as of `counted_`.
  double served_ = 0;
  absl::Duration counted_;
  std::multimap<double, std::function<void()>> tasks_;  // The key is `served_` at the task's end.
  uint64_t schedules_ = 0;                              // Only the last schedule holds.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_PREDICTION_SHARED_CORES_H_
