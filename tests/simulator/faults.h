#ifndef TESTS_SIMULATOR_FAULTS_H_
#define TESTS_SIMULATOR_FAULTS_H_

#include <cstdint>

#include "tests/simulator/cluster.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// Starts a cluster, does to it what the scenario allows, and replaces the processes that
// the job cannot do without. After the last fault it heals everything, and fails the world unless
// the job then finishes.
class Faults {
 public:
  // The references must outlive the object.
  Faults(World& world, const Scenario& scenario, Cluster& cluster);

  // Call after every event. Faults are spaced in messages rather than in time, so that they fall
  // where the protocol is busy.
  void Inject();

 private:
  // The next three return false if the fault is not possible now.
  bool InjectIntoWorker(int kind);
  bool InjectIntoServer(int kind, Process* server = nullptr);  // Picks a server if given none.
  bool InjectIntoJob(int kind);

  Process* Pick(Process::Kind kind);
  // Draws a time that may be shorter or longer than `timeout`.
  absl::Duration Outage(double timeout);
  void CutOff(const Process& process, absl::Duration duration);
  void StartWorkerWithOtherData();
  void Supervise();
  void Heal();

  World& world_;
  const Scenario& scenario_;
  Cluster& cluster_;
  int faults_left_;
  int64_t next_fault_at_ = 0;  // The count of the wire's arrivals at which the next fault is due.
  int misses_ = 0;
  absl::Duration quiet_at_;  // When every outage of a server will be over and forgotten.
  bool healed_ = false;
  bool was_moving_ = false;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_FAULTS_H_
