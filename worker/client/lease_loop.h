#ifndef WORKER_CLIENT_LEASE_LOOP_H_
#define WORKER_CLIENT_LEASE_LOOP_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/shared_segment.h"
#include "common/protocol/step_plan.h"
#include "worker/client/worker_node.h"

namespace shoal::worker {

// How the computing thread reaches a WorkerNode that has its config. Client runs the node on
// another thread, over sockets; tests run it directly.
class NodeHandle {
 public:
  virtual ~NodeHandle() = default;

  virtual const Config& config() const = 0;
  // Creates the one segment that lives as long as the node. Null if the system refuses.
  virtual SharedSegment* CreateSegment(size_t bytes) = 0;
  // Call and Await are as in NodeLoop.
  virtual void Call(absl::FunctionRef<void(WorkerNode&)> action) = 0;
  virtual std::optional<absl::Status> Await(absl::FunctionRef<bool(WorkerNode&)> condition) = 0;
};

// The loop over leases that every kind of worker runs. It checks each lease, moves weights and
// gradients, and reports results; its caller only computes. One thread uses it at a time:
//
//   loop.MakeOffer(...);
//   while (a lease comes from loop.Next()) {
//     if (it is not for training) { compute; loop.Finish(result); continue; }
//     loop.PullWeights();
//     if (loop.AwaitWeights(...)) { compute; loop.Finish(result, gradient); }
//   }
//
// The weights and the gradient must exist until the node has ended: see Client::Leave.
class LeaseLoop {
 public:
  // Puts the weights of step 0 into the flat space. `overwritten` says whether the loop has pulled
  // other weights into it since the offer or the last call.
  using WriteInitialWeights = std::function<absl::Status(bool overwritten)>;
  // Returns the initial rows of a bucket, counted from 0, in WeightsForm.
  using ReadInitialRows = std::function<absl::StatusOr<Payload>(int bucket)>;
  // Runs in a lease that collects the final weights, once those have come, and may call PullRows.
  using CollectRows = std::function<absl::Status()>;

  // `node` must outlive the loop.
  LeaseLoop(NodeHandle& node, StepPlan plan) : node_(node), plan_(std::move(plan)) {}

  const StepPlan& plan() const { return plan_; }

  // The size of a gradient, which is int64_t in a deterministic job and float in any other.
  size_t GradientBytes(const ParameterList& parameters) const;
  // Returns zeroed memory for the gradient, in which servers of this machine can read it without a
  // copy. Null if the job or the system forbids that. Call at most once, before MakeOffer.
  std::byte* SharePushMemory(const ParameterList& parameters);

  // `weights` is the flat space into which the loop pulls. Only a model with tables needs
  // `read_initial_rows`, and may have `collect_rows`.
  void MakeOffer(Offer offer, absl::Span<float> weights, WeightsAccess access,
                 WriteInitialWeights write_initial_weights,
                 ReadInitialRows read_initial_rows = nullptr, CollectRows collect_rows = nullptr);

  // Waits for a lease to train, evaluate or check; the last two come with all weights in place.
  // Leases that only move weights are done on the way. Returns nothing once the job is done or
  // stopped. The previous lease must be finished or lost.
  absl::StatusOr<std::optional<Lease>> Next();

  // The lease that collected the final weights, if the flat space still holds those.
  const std::optional<Lease>& collected() const { return collected_; }

  // The methods below are about the lease that Next returned.

  // Whether the lease's weights and gradient stay on the devices: see WorkerNode::SetHostedShard.
  bool on_devices() const { return on_devices_; }

  // Returns the lease's end, limited to the size of `step`, or 0 if the job has no such step.
  int64_t EndIn(int64_t step) const;
  // Returns the samples at the lease's positions in `step`, which may be its own or a later one.
  // Only for a Dataset, whose samples are numbered in 32 bits.
  std::vector<int32_t> SamplesIn(int64_t step) const;
  // Makes LeaseResult::coming_lengths from the samples' numbers of tokens.
  std::vector<uint16_t> ComingLengths(
      absl::FunctionRef<int(int32_t sample, int64_t epoch)> tokens) const;

  // Starts the pull. `unused` are rising ranges of the flat space that the lease does not read and
  // has no gradient for. They are neither pulled nor pushed.
  void PullWeights(std::vector<FlatRange> unused = {});
  // Waits until the flat space may be read up to `end`, so that computing can overlap the pull.
  // Returns false if the lease is lost.
  bool AwaitWeights(int64_t end);
  // As AwaitWeights, but gives up after `patience`. Returns the offset up to which the flat space
  // may be read, which tells nothing if the lease is lost.
  int64_t WeightsReady(int64_t end, absl::Duration patience);
  // Starts to pull `wanted`: see WorkerNode::RequestWeights. The last such pull must have ended.
  void RequestWeights(absl::Span<const FlatRange> wanted);
  // Waits until those weights have come or the lease is lost. False if `patience` runs out first.
  bool AwaitRequestedWeights(absl::Duration patience);
  // Returns the chunks that overlap an awaited range and that WeightsAccess::kBorrow has left out
  // of the flat space, in rising order. What was read of them before a Release or Finish is checked
  // then, and the lease is given up if a server has changed any.
  std::vector<BorrowedChunk> Borrowed(FlatRange range);
  // The number of shards among which the lease's rows are placed.
  int shards() const { return shards_; }
  // Pulls rows, in one round trip, after PullWeights: see WorkerNode::RequestRows and TakeRows.
  // Returns an empty list if the lease is lost. Returns nothing if `patience` runs out; the pull
  // then goes on, and a call with the same ids resumes the wait.
  std::optional<std::vector<Payload>> PullRows(const std::vector<Payload>& ids,
                                               absl::Duration patience = absl::InfiniteDuration());
  // Whether the lease was found to have ended before all its weights, or some that it asked for,
  // came.
  bool lost() const { return weights_ready_ == WorkerNode::kLost; }
  // Gives up the weights of a lease on devices, which all come at once. Nothing if they have not.
  std::optional<Payload> TakeDeviceWeights();
  // Returns how many steps the oldest of the weights lags. All weights must have come.
  int64_t Staleness();
  // See WorkerNode::SetUnpushed.
  void SetUnpushed(std::vector<FlatRange> unpushed);
  // Starts to push `gradient` from `begin` on, so that the push can overlap the backward pass.
  void Release(FlatValues gradient, int64_t begin);

  // See WorkerNode::SetRowGradients.
  void SetRowGradients(std::vector<Payload> rows);

  // Reports the lease, as WorkerNode::Finish does. Only training has a `gradient`.
  void Finish(LeaseResult result, std::optional<FlatValues> gradient = std::nullopt);
  void Finish(LeaseResult result, Payload gradient);

 private:
  const Config& config() const { return node_.config(); }
  absl::Status CheckLease() const;
  absl::Status PushInitialWeights();
  std::optional<std::vector<Payload>> AwaitRows(absl::Duration patience);
  void RecordFinish(const Tally& tally);

  NodeHandle& node_;
  StepPlan plan_;
  SharedSegment* push_segment_ = nullptr;
  absl::Span<float> weights_;
  int64_t eval_rows_ = 0;
  WriteInitialWeights write_initial_weights_;
  int buckets_ = 0;
  ReadInitialRows read_initial_rows_;
  CollectRows collect_rows_;
  bool overwritten_ = false;
  std::optional<Lease> collected_;

  Lease lease_;
  int shards_ = 0;
  bool on_devices_ = false;
  bool finished_ = true;
  absl::Time began_;
  bool requested_weights_ = false;
  std::vector<Payload> awaited_ids_;  // Empty unless a pull of rows is under way.
  int64_t weights_ready_ = 0;         // The node's last answer, which spares most calls its lock.
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_LEASE_LOOP_H_
