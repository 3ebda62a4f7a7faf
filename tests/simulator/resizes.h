#ifndef TESTS_SIMULATOR_RESIZES_H_
#define TESTS_SIMULATOR_RESIZES_H_

#include <cstdint>

#include "tests/simulator/cluster.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// Changes the number of a cluster's servers as often as the scenario says, by command or by servers
// that join for good.
class Resizes {
 public:
  // The references must outlive the object.
  Resizes(World& world, const Scenario& scenario, Cluster& cluster);

  // Call after every event. Resizes are spaced in messages, as faults are.
  void Inject();

 private:
  void Resize();
  // A server that has yet to get its first copy may die in any scenario, and no step may be lost.
  void CrashANewServer();

  World& world_;
  const Scenario& scenario_;
  Cluster& cluster_;
  int resizes_left_;
  int crashes_left_;
  int64_t next_resize_at_;  // The count of the wire's arrivals at which the next resize is due.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_RESIZES_H_
