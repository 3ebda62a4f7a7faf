#ifndef WORKER_PYTHON_EXTERNAL_WORKER_H_
#define WORKER_PYTHON_EXTERNAL_WORKER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/monitor/trace.h"
#include "common/protocol/step_plan.h"
#include "worker/client/client.h"
#include "worker/client/lease_loop.h"
#include "worker/python/initial_weights.h"

namespace shoal::python {

// Drives a LeaseLoop for a script, which computes the micro-batches. It cuts each lease into those,
// with their samples and seeds. One thread uses it at a time.
//
// The script calls Join, MakeOffer, and then Next and the matching Finish until Next gives an end.
class ExternalWorker {
 public:
  struct Target {
    std::string join;  // As shoal-worker's --join.
    std::string key_file;
    Labels labels;
    absl::Duration timeout;
  };
  struct Model {
    ParameterList parameters;
    int64_t samples = 0;
    uint64_t data_fingerprint = 0;  // 0 if the script has not named its data.
    bool evaluates = false;
    DeviceKind device = DeviceKind::kCpu;
    std::string hardware;
    std::string kernels;  // See Offer.
  };
  struct MicroBatch {
    int64_t step = 0;
    int64_t epoch = 0;
    int64_t position = 0;  // The position of its first sample in the step.
    uint64_t seed = 0;
    std::vector<int32_t> samples;
  };
  struct Assignment {
    // With kStopped, the job or this worker's part in it has ended, and the weights are undefined.
    // With kCheck, one micro-batch is computed only for its tally; see LeaseKind.
    enum class Kind { kTrain, kCheck, kEvaluate, kFinished, kStopped };

    Kind kind = Kind::kStopped;
    Lease lease;
    uint64_t seed = 0;      // Seeds an evaluation, or the code after the loop.
    int64_t staleness = 0;  // See LeaseLoop::Staleness.
    std::vector<MicroBatch> batches;
    std::vector<MicroBatch> likely_next;  // The same positions in the next step.
    bool elected = false;                 // See Stop.
  };

  // Waits for the job's config. False if the job is done already, or on Interrupt.
  absl::StatusOr<bool> Join(const Target& target);
  const Config& config() const { return client_->config(); }

  // `weights` is the model's flat space, with its initial values. It must last until Leave. The
  // script may change what is not frozen until the first Next.
  absl::Status MakeOffer(Model model, absl::Span<float> weights);
  // The offered parameters, with model.freeze applied.
  const ParameterList& parameters() const { return parameters_; }
  int64_t total_steps() const { return plan().total_steps(); }
  // The flat space of what is pushed: int64_t in a deterministic job, else float. It lasts as long
  // as the worker, and may be written between Next and FinishTraining.
  std::byte* gradient() const { return gradient_; }

  // Waits until there is something to do and the weights for it are in place.
  absl::StatusOr<Assignment> Next();
  // Returns a micro-batch that may start from the same buffers as the one at `position` of `step`:
  // another of that step if there is one, and else one of the nearest step.
  MicroBatch Neighbour(int64_t step, int64_t position) const;
  // Asks that the job end with the step or the evaluation at hand. Call it before the Finish.
  void EndJobWithLease() { loop_->EndJobWithLease(); }
  // `batches` has one tally for each micro-batch. If `overflowed`, a gradient did not fit in fixed
  // point, and the step is skipped. See LeaseResult for `unused_tensors`.
  void FinishTraining(absl::Span<const Tally> batches, bool overflowed,
                      std::vector<int> unused_tensors);
  void FinishCheck(const Tally& batch);
  void FinishEvaluation(const std::map<std::string, double>& results);

  // Leaves as on a stop signal, which soon ends any wait. Any thread may call it at any time.
  void Interrupt() { interrupted_ = true; }
  // Any lease goes to another worker. A `reason` that is not OK counts against that lease.
  void Leave(const absl::Status& reason, Departure departure = Departure::kOrdinary);

 private:
  absl::Status Freeze(ParameterList& parameters) const;
  const StepPlan& plan() const { return loop_->plan(); }
  Assignment End();
  uint64_t SeedOf(int64_t step, int64_t position) const;
  MicroBatch BatchAt(int64_t step, int64_t position) const;
  // Returns the micro-batches at the positions of `lease` in `step`.
  std::vector<MicroBatch> BatchesIn(const Lease& lease, int64_t step) const;
  Tally Rounded(const Tally& batch) const;

  std::atomic<bool> interrupted_ = false;
  ParameterList parameters_;
  absl::Span<float> weights_;
  std::optional<InitialWeights> initial_weights_;
  std::optional<worker::LeaseLoop> loop_;
  std::unique_ptr<std::byte[]> private_gradient_;
  std::byte* gradient_ = nullptr;
  std::optional<TraceSpan> compute_span_;
  // The client is destroyed first, because it uses the other members until then.
  std::unique_ptr<worker::Client> client_;
};

}  // namespace shoal::python

#endif  // WORKER_PYTHON_EXTERNAL_WORKER_H_
