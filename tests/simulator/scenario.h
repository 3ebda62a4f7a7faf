#ifndef TESTS_SIMULATOR_SCENARIO_H_
#define TESTS_SIMULATOR_SCENARIO_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "common/config/config.h"
#include "common/tensors/table_spec.h"
#include "tests/simulator/random.h"

namespace shoal::simulator {

// What may happen to servers, and so what the job promises. Workers suffer everything in all three.
enum class ServerFaults {
  kGraceful,    // Servers leave, and the job is stopped. No step is lost.
  kOneAtATime,  // Servers with two replicas fail singly. No step that a survivor applied is lost.
  kAnything,    // Only the result is promised.
};

// What the network does to each message until the faults stop.
struct NetworkFaults {
  double loss = 0;
  double duplication = 0;
  double lateness = 0;  // The share of messages that others overtake, by up to `most_late_s`.
  double most_late_s = 0.1;
};

// A job, its cluster and its faults. The defaults make a quiet run.
struct Scenario {
  static Scenario Draw(Random& random);
  std::string Description() const;
  // Whether every message arrives, once and in order, and no process fails.
  bool lossless() const {
    return faults == 0 && network.loss == 0 && network.duplication == 0 && network.lateness == 0;
  }
  bool in_int8() const { return config.cluster.wire == WireFormat::kInt8; }

  Config config;
  int64_t parameters = 256;  // The trained ones. A model with tables may have none.
  int64_t train_samples = 32;
  int64_t eval_samples = 0;
  uint64_t poisoned_steps = 0;  // Bit s makes step s not finite.
  int64_t frozen = 0;           // How many frozen parameters come before the others.
  int64_t eval_lease_rows = 1024;
  bool in_place = false;  // Chunks are whole pages, which workers read in shared memory.
  bool sparse = false;    // A sample reads and trains only some of the parameters.
  // A script calls job.stop() in the last micro-batch of this step; 0 is never.
  int64_t stop_step = 0;
  // train.patience runs out with the first evaluation from this step on; 0 is never.
  int64_t patience_step = 0;
  bool worker_with_other_data = false;  // A script's worker with other data joins late.

  std::vector<TableSpec> tables;
  int buckets = 0;
  int given_rows = 0;         // The first worker pushes up to this many rows of each table.
  bool rests_tables = false;  // Each table is left out of a third of the steps.
  bool slow_files = false;    // The recorder and the archive answer InProgress() for a while.

  int spares = 0;
  double hosting_share = 0;  // The chance that a worker hosts a server, where the config allows it.
  double seconds_per_sample = 0.01;  // The time that the fastest worker takes.
  double slowest_worker = 1;         // The slowest worker's time, as a multiple of the fastest's.
  absl::Duration latency = absl::Microseconds(200);
  double link_bytes_per_second = 0;  // Each process's limit in each direction; 0 is none.
  absl::Duration tick = absl::Milliseconds(20);

  ServerFaults server_faults = ServerFaults::kGraceful;
  NetworkFaults network;
  int faults = 0;
  bool servers_are_apart = false;  // No message between two servers arrives, so no move succeeds.
  int resizes = 0;  // How often the job is asked for other servers, or one joins it for good.
  bool replaces_leavers = true;  // Otherwise servers are started only while the job waits for them.
  // Far more than the job and the longest back-off need once the faults have stopped.
  absl::Duration time_to_finish = absl::Minutes(5);
  uint64_t fault_kinds = ~uint64_t{0};  // A mask: a run with few kinds goes deeper into each.
};

// A config with the keys that have no default.
Config ToyConfig();

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_SCENARIO_H_
