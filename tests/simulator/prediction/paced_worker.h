#ifndef TESTS_SIMULATOR_PREDICTION_PACED_WORKER_H_
#define TESTS_SIMULATOR_PREDICTION_PACED_WORKER_H_

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "tests/simulator/prediction/miniature.h"
#include "tests/simulator/prediction/planned_job.h"
#include "tests/simulator/random.h"
#include "worker/client/worker_node.h"

namespace shoal::simulator {

// The owner of a WorkerNode that computes nothing, but takes the time that a built-in model would.
// In a lease's first micro-batch each layer waits for its weights, and in the last each layer's
// gradient is released as the backward pass leaves it.
class PacedWorker {
 public:
  // Computes for so many seconds, and then runs the action as an event of the node.
  using Compute = std::function<void(double seconds, std::function<void()> action)>;

  // The references must outlive the object.
  PacedWorker(const PlannedJob& job, const Miniature& model, Random& random,
              worker::WorkerNode& node, Compute compute)
      : job_(job),
        model_(model),
        random_(random),
        node_(node),
        compute_(std::move(compute)),
        weights_(model.parameters().total_size()),
        zeros_(weights_.size()) {}

  // Call after each event of the node.
  void Continue();

 private:
  void Begin(const Lease& lease);
  void Forward();
  void Backward(int64_t layer);

  const PlannedJob& job_;
  const Miniature& model_;
  Random& random_;
  worker::WorkerNode& node_;
  Compute compute_;
  std::vector<float> weights_;
  const std::vector<float> zeros_;  // The initial weights, and every gradient.
  bool offered_ = false;

  // The rest is about the lease under way.
  int64_t samples_ = 0;
  int64_t layer_ = 0;  // The layer at which the first forward pass is.
  bool awaits_weights_ = false;
  double layer_forward_seconds_ = 0;
  double layer_backward_seconds_ = 0;
  double middle_seconds_ = 0;  // All between the first forward pass and the last backward pass.
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_PREDICTION_PACED_WORKER_H_
