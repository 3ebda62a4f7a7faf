#ifndef WORKER_ENGINE_ENGINE_H_
#define WORKER_ENGINE_ENGINE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/scoring/tally.h"
#include "common/tensors/flat_range.h"
#include "models/device_group.h"
#include "models/model.h"
#include "models/outputs.h"
#include "worker/engine/dataset.h"
#include "worker/engine/micro_batches.h"
#include "worker/engine/workspace.h"

namespace shoal {

// The step, or the evaluation data, that a lease is part of. Zeros: the lease is all of it.
struct Whole {
  int64_t samples = 0;
  int64_t targets = 0;   // Only next-sentence prediction needs it.
  float loss_scale = 1;  // Is on the gradient only within the devices.
};

// The other end of a lease's weights and gradient.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // Waits until Engine::weights may be read up to `end`. False if the rest will never come, and
  // nothing that is computed matters.
  virtual bool AwaitWeights(int64_t end) = 0;
  // Engine::gradient is final from `begin` on.
  virtual void Release(int64_t begin) = 0;
  // Rising ranges that the lease does not touch. They need no weights and get no gradient.
  virtual absl::Span<const FlatRange> unused() const = 0;
};

// Computes leases: cuts their samples into micro-batches and spreads these over a worker's devices.
// How it cuts and spreads changes nothing but rounding. One thread uses it at a time.
//
// A deterministic engine, and one whose model has batch norm, cuts a lease at every multiple of the
// micro-batch size. The former also adds in fixed point. Leases that begin at such multiples of
// their step then add up to the same bits however the step was divided, provided that the devices'
// results do not follow a thread count.
//
// A sample's next-sentence loss counts whole.targets / whole.samples times, in tally and gradient.
// Dividing by the whole's targets then gives the mean masked-LM loss plus the mean of that loss.
class Engine {
 public:
  using Whole = shoal::Whole;

  struct Options {
    uint64_t seed = 0;
    std::optional<int64_t> micro_batch_size;  // Unset: what suits the device.
    bool deterministic = false;               // Needs a micro_batch_size, as batch norm does.
    bool recompute = false;                   // See Storage.
    bool frozen_weights_stay = false;         // From the first lease on, so devices copy them once.
    int max_tokens = 1;                       // Of a sample; for advice on memory.
    float label_smoothing = 0;
  };

  // `model` and `devices` must outlive the engine, which allocates the group's parameters. If
  // all tensors are frozen it makes no room for a gradient, and can only evaluate.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(const Model& model, DeviceGroup& devices,
                                                        const Options& options);

  // The flat parameter space in host memory. Train and Evaluate read what it holds when called.
  absl::Span<float> weights();

  // What Train last computed. Nothing else writes to it. A deterministic engine has only the
  // second, and any other only the first. Both are undefined at frozen tensors.
  absl::Span<const float> gradient();
  absl::Span<const int64_t> fixed_point_gradient();

  // Sets the gradient to that of the SUM of the losses of `samples`, which is not empty. If a
  // deterministic engine meets a gradient that is NaN or too large for the sum over the whole step,
  // the loss is NaN. With no `exchange`, all weights are in place.
  absl::StatusOr<Tally> Train(const Dataset& data, absl::Span<const int32_t> samples, int64_t step,
                              int64_t epoch = 0, Whole whole = {}, Exchange* exchange = nullptr);

  // `runs` are the sizes of consecutive runs that make up `samples`; none means one. A
  // deterministic engine cuts each as if it were a lease of its own.
  absl::StatusOr<Tally> Evaluate(const Dataset& data, absl::Span<const int32_t> samples,
                                 absl::Span<const int64_t> runs = {}, Whole whole = {});

  // Of the last Evaluate, in the order of its samples.
  const Outputs& outputs() const { return outputs_; }

  // Of the last Train.
  double tokens() const;
  double flops() const;

 private:
  // What belongs to one device.
  struct Seat {
    Workspace workspace;
    Batch batch;
    double flops = 0;
  };

  struct Work {
    const Dataset& data;
    absl::Span<const int32_t> samples;
    absl::Span<const int64_t> runs;
    std::optional<int64_t> step;  // Unset to evaluate.
    int64_t epoch = 0;
    Whole whole;  // With no zeros.
    Exchange* exchange = nullptr;

    double second_loss_weight() const {
      return static_cast<double>(whole.targets) / static_cast<double>(whole.samples);
    }
  };

  struct Shortage {
    MicroBatch micro_batch;
    absl::Status cause;
    bool in_pass = false;  // Then the device has failed, and takes no more trials.
  };

  class HostFlow;

  Engine(const Model& model, DeviceGroup& devices, const Options& options, FlatRange trained,
         std::unique_ptr<FixedPointSum> sum);

  absl::StatusOr<Tally> Run(const Work& work);
  absl::Status Plan(const Work& work);
  // Of the first micro-batch in the plan that gets none, if one does not.
  std::optional<Shortage> ReserveWorkspaces();
  size_t BytesFor(int samples, int tokens) const;
  absl::Status Explain(const Shortage& shortage);
  // These two follow the plan, and say whether the gradient's sum is complete.
  absl::StatusOr<bool> ComputeInFloats(const Work& work, const HostFlow& host);
  absl::StatusOr<bool> ComputeInFixedPoint(const Work& work, const HostFlow& host);
  void ZeroGradient(int device, absl::Span<const FlatRange> unused = {});
  // Of plan_[index]. Calls for different devices may overlap. If the batch cannot be read it
  // queues nothing, and nothing more may be queued, since that could release part of a gradient.
  void Queue(const Work& work, size_t index, bool releases = false);
  Tally Count(const Work& work) const;
  void JoinParts();

  const Model& model_;
  DeviceGroup& devices_;
  Options options_;
  FlatRange trained_;                   // From the first tensor that trains to the last.
  std::unique_ptr<FixedPointSum> sum_;  // Null unless deterministic and something trains.
  Storage storage_;
  size_t workspace_budget_;  // Where the job does not set the micro-batch size.
  FlatRange changing_;       // The weights that may differ from those of the last lease.
  std::vector<Seat> seats_;
  Outputs outputs_;

  // Of the lease at hand. They are members so that a steady step allocates nothing.
  std::vector<int> lengths_;
  std::vector<MicroBatch> plan_;
  std::vector<Outputs> parts_;  // Of each micro-batch in the plan, and perhaps some to spare.
  std::vector<const float*> gradients_;
};

}  // namespace shoal

#endif  // WORKER_ENGINE_ENGINE_H_
