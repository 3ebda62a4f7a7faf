#ifndef TESTS_SIMULATOR_TOY_LOOKUPS_H_
#define TESTS_SIMULATOR_TOY_LOOKUPS_H_

#include <deque>
#include <vector>

#include "tests/simulator/row_maps.h"
#include "tests/simulator/toy_model.h"
#include "tests/simulator/world.h"
#include "worker/client/worker_node.h"

namespace shoal::simulator {

// How far a pull has come.
enum class PullProgress { kWaiting, kArrived, kLost };

// A ToyWorker's side of tables. Each micro-batch pulls the rows that its lease does not have yet.
class ToyLookups {
 public:
  // The references must outlive all calls.
  ToyLookups(World& world, const ToyModel& model, worker::WorkerNode& node)
      : world_(world), model_(model), node_(node) {}

  // Forgets the last lease's rows. `grain` is the size of a micro-batch.
  void Begin(const Lease& lease, int64_t grain);
  // Whether the lease has all the rows that it reads.
  bool complete() const { return pulls_.empty(); }

  // Starts the next pull, which Take ends.
  void Request();
  bool requested() const { return requested_; }
  PullProgress Take();

  const RowValues& rows() const { return rows_; }

  void SetGradients(const RowGradients& gradients, bool fixed_point);

 private:
  int ShardOf(const RowKey& key) const;

  World& world_;
  const ToyModel& model_;
  worker::WorkerNode& node_;
  std::deque<std::vector<RowKey>> pulls_;  // Those that have not ended, each with rising keys.
  bool requested_ = false;
  int ended_pulls_ = 0;
  RowValues rows_;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_TOY_LOOKUPS_H_
