#ifndef TESTS_SIMULATOR_TOY_WORKER_H_
#define TESTS_SIMULATOR_TOY_WORKER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/base/shared_segment.h"
#include "tests/simulator/inspector.h"
#include "tests/simulator/toy_late_pulls.h"
#include "tests/simulator/toy_lookups.h"
#include "tests/simulator/toy_model.h"
#include "tests/simulator/world.h"
#include "worker/client/worker_node.h"

namespace shoal::simulator {

// Stands in for a worker's step loop. It reads weights as soon as its node allows, releases the end
// of its gradient early, and keeps rubbish wherever nobody may read.
class ToyWorker {
 public:
  // Runs an action on the worker's thread after a delay, unless the worker has ended.
  using Later = std::function<void(absl::Duration, std::function<void()>)>;

  // The references must outlive all calls.
  ToyWorker(World& world, const Scenario& scenario, const ToyModel& model, Inspector& inspector,
            worker::WorkerNode& node, Later later);

  // Call after everything that the node does, once any server that the worker hosts has joined.
  void Continue();

  // Makes the next computation never end, though the node goes on.
  void Hang() { hangs_ = true; }
  // Makes the worker's losses differ from the job's. The world fails if it is ever trained with.
  void GiveOtherData() { has_other_data_ = true; }
  // Whether Hang or GiveOtherData explains the failure with which the worker was ended.
  bool Explains(const absl::Status& outcome);

 private:
  void Begin(const Lease& lease);
  // Pushes the given rows of the buckets from `first` on, and then computes the initial weights.
  void PushBuckets(const Lease& lease, int first);
  PullProgress TakeWeights();
  void Compute(const Lease& lease);
  // Computes from the weights as they are now, so that one that changed unnoticed would spoil the
  // job.
  ToyModel::Result ResultOf(const Lease& lease);
  void Finish(const Lease& lease);
  Payload LendGradient(const ToyModel::Result& result);
  // The weights that the current lease reads.
  absl::Span<const float> weights() const {
    return device_weights_ ? device_weights_->As<float>() : weights_;
  }
  Tally FirstBatch(const Lease& lease, int64_t step) const;
  // Writes the result from `begin` up to what was written before, in place, so that a payload that
  // still refers to the buffer would show it.
  worker::FlatValues Write(const Lease& lease, const ToyModel::Result& result, int64_t begin);

  World& world_;
  const Scenario& scenario_;
  const ToyModel& model_;
  Inspector& inspector_;
  worker::WorkerNode& node_;
  Later later_;
  double seconds_per_sample_;
  bool offered_ = false;
  bool hangs_ = false;
  bool has_other_data_ = false;

  bool in_place_;
  std::vector<float> weights_memory_;
  absl::Span<float> weights_;               // Begins at a page.
  std::shared_ptr<SharedSegment> segment_;  // Holds pushed_, or else own_memory_ does.
  std::vector<std::byte> own_memory_;
  absl::Span<std::byte> pushed_;
  int64_t written_from_ = 0;

  std::optional<Payload> device_weights_;
  std::shared_ptr<ToyModel::Result> device_gradient_ = std::make_shared<ToyModel::Result>();

  std::optional<Lease> pulling_;
  ToyLookups lookups_;
  ToyLatePulls late_pulls_;
  bool between_pulls_ = false;  // A micro-batch is being computed, after which the next pulls rows.
  std::vector<float> read_;     // Each weight as it was when the node first called it ready.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_TOY_WORKER_H_
