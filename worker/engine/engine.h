#ifndef WORKER_ENGINE_ENGINE_H_
#define WORKER_ENGINE_ENGINE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/scoring/tally.h"
#include "common/tensors/flat_range.h"
#include "models/device_group.h"
#include "models/flow.h"
#include "models/model.h"
#include "models/outputs.h"
#include "worker/engine/class_weights.h"
#include "worker/engine/dataset.h"
#include "worker/engine/micro_batches.h"
#include "worker/engine/workspace.h"

namespace shoal {

// Describes the round that a lease is part of: a step, or the evaluation data.
struct RoundTotals {
  int64_t samples = 0;
  int64_t targets = 0;   // Only next-sentence prediction needs this count.
  float loss_scale = 1;  // The gradient is scaled only within the devices.
  // How many targets each class has. Only training with class weights needs these counts.
  absl::Span<const int64_t> class_counts;
};

// Computes leases: cuts their samples into micro-batches and spreads these over a worker's devices.
// How it cuts and spreads changes nothing but rounding. One thread uses it at a time.
//
// An engine with fixed micro-batches cuts a lease at every multiple of the micro-batch size. A
// deterministic engine also adds in fixed point. Leases that begin at such multiples of their step
// then add up to the same bits however the step was divided, provided that the devices' results do
// not depend on a thread count.
//
// A sample's next-sentence loss counts totals.targets / totals.samples times, in tally and
// gradient. Dividing by the round's targets then gives the mean masked-LM loss plus the mean
// next-sentence loss.
class Engine {
 public:
  struct Options {
    uint64_t seed = 0;
    std::optional<int64_t> micro_batch_size;  // If unset, the engine suits it to the device.
    bool fixes_micro_batches = false;         // See Config. Needs a micro_batch_size.
    bool deterministic = false;               // Implies fixes_micro_batches.
    bool recompute = false;                   // See Storage.
    bool frozen_weights_stay = false;  // Devices copy frozen weights in the first lease only.
    int max_tokens = 1;                // The longest sample, for advice on memory.
    float label_smoothing = 0;
    // A weight for each class, or none; see class_weights.h. They must outlive the engine. If all
    // targets of a step weigh 0, its tallies count none. Evaluation is never weighted.
    absl::Span<const double> class_weights;
  };

  // The pull and the push that overlap a call of Train.
  struct Transfers {
    // Says when weights() may be read, and learns how much of gradient() is final.
    Flow* flow;
    // Rising ranges that the lease does not touch. They need no weights and get no gradient.
    absl::Span<const FlatRange> unused;
    // Whether the remaining weights will never come, so that computing may stop. Several threads
    // may call this at once, but none does while a method of `flow` runs.
    std::function<bool()> lost;
  };

  // `model` and `devices` must outlive the engine, which allocates the group's parameters. If
  // all tensors are frozen it makes no room for a gradient, and can only evaluate.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(const Model& model, DeviceGroup& devices,
                                                        const Options& options);

  // Asks the devices again what workspace suits them, since some of their memory has another use.
  void UpdateWorkspaceBudget() { workspace_budget_ = devices_.PreferredWorkspaceBytes(); }

  // The flat parameter space in host memory. Train and Evaluate read what it holds when called.
  absl::Span<float> weights();

  // The gradient that Train last computed; nothing else writes to it. A deterministic engine has
  // only the fixed-point form, and any other only floats. It is undefined at frozen tensors.
  absl::Span<const float> gradient();
  absl::Span<const int64_t> fixed_point_gradient();

  // Sets the gradient to that of the SUM of the losses of `samples`, which is not empty. If a
  // deterministic engine meets a gradient that is NaN or too large for the sum over the whole step,
  // the loss is NaN. With no `transfers`, all weights are in place.
  absl::StatusOr<Tally> Train(const Dataset& data, absl::Span<const int32_t> samples, int64_t step,
                              int64_t epoch, RoundTotals totals,
                              const Transfers& transfers = NoTransfers());

  // `runs` are the sizes of consecutive runs that make up `samples`; none means one. With
  // fixed micro-batches, each run is cut as if it were a lease of its own.
  absl::StatusOr<Tally> Evaluate(const Dataset& data, absl::Span<const int32_t> samples,
                                 absl::Span<const int64_t> runs, RoundTotals totals);

  // The outputs of the last Evaluate, in the order of its samples.
  const Outputs& outputs() const { return outputs_; }

  // The amount of work in the last Train.
  double tokens() const;
  double flops() const;

 private:
  struct DeviceState {
    Workspace workspace;
    Batch batch;
    double flops = 0;
    DeviceMemory class_weights;  // Null unless the job has class weights.
  };

  struct Work {
    const Dataset& data;
    absl::Span<const int32_t> samples;
    absl::Span<const int64_t> runs;
    std::optional<int64_t> step;  // Unset to evaluate.
    int64_t epoch = 0;
    RoundTotals totals;
    const Transfers& transfers = NoTransfers();

    double second_loss_weight() const {
      return static_cast<double>(totals.targets) / static_cast<double>(totals.samples);
    }
  };

  struct Shortage {
    MicroBatch micro_batch;
    absl::Status cause;
    bool in_pass = false;  // A device that failed in a pass takes no trial allocations.
  };

  static const Transfers& NoTransfers();

  Engine(const Model& model, DeviceGroup& devices, const Options& options, FlatRange trained,
         std::unique_ptr<FixedPointSum> sum);

  absl::StatusOr<Tally> Run(const Work& work);
  absl::Status Plan(const Work& work);
  // Returns the shortage of the first micro-batch in the plan that gets no workspace, if any.
  std::optional<Shortage> ReserveWorkspaces();
  size_t BytesFor(int samples, int tokens) const;
  absl::Status Explain(const Shortage& shortage);
  // Both run the plan's micro-batches, and return whether the gradient's sum is complete.
  absl::StatusOr<bool> ComputeInFloats(const Work& work);
  absl::StatusOr<bool> ComputeInFixedPoint(const Work& work);
  void ZeroGradient(int device, absl::Span<const FlatRange> unused = {});
  // Queues the pass of plan_[index]. Calls for different devices may overlap. If the batch cannot
  // be read it queues nothing, and nothing more may be queued: that could release a partial sum.
  void Queue(const Work& work, size_t index, bool releases = false);
  // Copies the step's class weights to the device. Returns null if the work has none.
  const float* UploadClassWeights(const Work& work, int device);
  Tally Count(const Work& work) const;
  void JoinParts();

  const Model& model_;
  DeviceGroup& devices_;
  Options options_;
  FlatRange trained_;                   // From the first tensor that trains to the last.
  std::unique_ptr<FixedPointSum> sum_;  // Null unless deterministic and something trains.
  Storage storage_;
  size_t workspace_budget_;          // Limits a micro-batch if the job does not set its size.
  FlatRange changing_;               // The weights that may differ from those of the last lease.
  std::vector<DeviceState> states_;  // One for each device.
  Outputs outputs_;

  // The current lease's arrays, which are members so that a steady step allocates nothing.
  StepWeights step_weights_;
  std::vector<int> lengths_;
  std::vector<MicroBatch> plan_;
  std::vector<Outputs> parts_;  // One for each micro-batch in the plan, or more.
  std::vector<const float*> gradients_;
};

}  // namespace shoal

#endif  // WORKER_ENGINE_ENGINE_H_
