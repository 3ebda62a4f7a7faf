#ifndef TESTS_SIMULATOR_TOY_LATE_PULLS_H_
#define TESTS_SIMULATOR_TOY_LATE_PULLS_H_

#include <deque>
#include <vector>

#include "absl/types/span.h"
#include "tests/simulator/toy_lookups.h"
#include "tests/simulator/toy_model.h"
#include "tests/simulator/world.h"
#include "worker/client/worker_node.h"

namespace shoal::simulator {

// Makes a ToyWorker leave some chunks out of a lease's first pull and ask for them later, as a
// script does with the rows of a dense embedding.
class ToyLatePulls {
 public:
  // The references must outlive all calls.
  ToyLatePulls(World& world, const ToyModel& model, worker::WorkerNode& node)
      : world_(world), model_(model), node_(node) {}

  // Forgets the last lease.
  void Clear();
  // Chooses the chunks, and returns what the first pull leaves out: those and the lease's unused
  // ranges. With `cuts_chunks`, two pulls may each bring a part of one chunk.
  std::vector<FlatRange> Plan(const Lease& lease, bool cuts_chunks);
  bool planned() const { return planned_; }
  bool complete() const { return pulls_.empty(); }
  // Whether the pulls run beside the first one, and not after it.
  bool early() const { return early_; }

  // Starts the next pull if none is under way. Once it has ended, copies what it has brought from
  // `weights` to `read`, as far as that reaches.
  PullProgress Continue(absl::Span<const float> weights, absl::Span<float> read);

 private:
  World& world_;
  const ToyModel& model_;
  worker::WorkerNode& node_;
  std::deque<std::vector<FlatRange>> pulls_;  // Those that have not ended.
  bool planned_ = false;
  bool early_ = false;
  bool requested_ = false;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_TOY_LATE_PULLS_H_
