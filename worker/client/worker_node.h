#ifndef WORKER_CLIENT_WORKER_NODE_H_
#define WORKER_CLIENT_WORKER_NODE_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/base/monitor/trace.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/member.h"
#include "worker/client/device_exchange.h"
#include "worker/client/puller.h"
#include "worker/client/pusher.h"
#include "worker/client/row_puller.h"
#include "worker/client/row_pusher.h"
#include "worker/client/server_silence.h"

namespace shoal::worker {

// A worker's side of the protocol: takes a lease, pulls and pushes while its owner computes, and
// reports. It knows no model.
//
// The owner calls TakeLease; PullWeights, unless the lease is for the initial weights; WeightsReady
// and Release as often as it likes; and Finish. LeaseLoop is the owner in every program.
class WorkerNode : public Member {
 public:
  // What WeightsReady gives once the lease is over before all its weights have come.
  static constexpr int64_t kLost = -1;

  WorkerNode(PeerId id, Hello hello, absl::Duration join_timeout);

  // Names the server that keeps its copies on this worker's devices. In a term with no other
  // server, the weights and gradients of training and evaluation stay there. Call before MakeOffer.
  void SetHostedShard(PeerId shard) { hosted_shard_ = shard; }

  // Asks for work, once there is a config. `weights` is the flat space into which the node pulls;
  // it must last until the node ends or ForgetWeights. Gradients may lie in `push_segment`, which
  // must outlive the node's messages.
  void MakeOffer(Offer offer, absl::Span<float> weights, WeightsAccess access,
                 const SharedSegment* push_segment);
  // Stops using `weights`. The owner may call this once the node has an outcome.
  void ForgetWeights();

  std::optional<Lease> TakeLease();
  // Whether the lease that was taken uses Packing::on_devices. It then leaves the flat space alone,
  // and its owner may not call Release.
  bool on_devices() const { return work_ && work_->exchange; }

  // See LeaseLoop::PullWeights.
  void PullWeights(std::vector<FlatRange> unused);

  // Returns the offset up to which the flat space may be read, or kLost. Returns nothing if that is
  // short of `wanted`; the owner then counts as waiting until a later call returns a value.
  std::optional<int64_t> WeightsReady(int64_t wanted);
  // Pulls `wanted`, which are rising ranges in chunks that PullWeights has left out entirely,
  // beside what is left of that pull. Only for WeightsAccess::kCopy, and one such pull at a time.
  void RequestWeights(absl::Span<const FlatRange> wanted);
  // Returns nothing until that pull has ended, and the owner counts as waiting until then. Returns
  // false if the lease is over; the owner then calls Finish as for a lost lease, whenever it likes.
  std::optional<bool> TakeRequestedWeights();
  // See LeaseLoop::Borrowed.
  std::vector<BorrowedChunk> Borrowed(FlatRange range) const {
    return trained_ ? trained_->Borrowed(range) : std::vector<BorrowedChunk>();
  }
  // Gives up the weights of a lease on devices, once they are ready. Otherwise returns nothing. For
  // as long as the payload lives, the shard must update into a second buffer.
  std::optional<Payload> TakeDeviceWeights();

  // The next methods are for a model with tables. Rows are placed by the shards of the lease's
  // term.
  int shards() const { return work_ ? work_->shards : static_cast<int>(servers_.size()); }
  // Asks each shard for the rows of its entry in `ids`, which is a row block in IdsForm or has no
  // bytes. Call after PullWeights, and not while another such pull is under way.
  void RequestRows(std::vector<Payload> ids);
  // Returns nothing until the pull has ended, and the owner counts as waiting until then. The
  // result is each shard's PulledRows::values, of the right size. It is an empty list if the lease
  // is over, and the owner then calls Finish as for a lost lease, whenever it likes.
  std::optional<std::vector<Payload>> TakeRows();
  // Gives a training lease its PushRows::rows for each shard. Call once, before Finish.
  void SetRowGradients(std::vector<Payload> rows);
  // A lease for the initial weights must give each bucket, counted from 0, its rows in WeightsForm
  // before Finish. To bound memory, the owner waits for HasRoomForBucket before each.
  bool HasRoomForBucket() const;
  void PushBucket(int bucket, Payload rows);

  // Replaces the ranges that PullWeights called unused, as those that are not pushed and count as
  // zero. Within what has been released, they must stay the same.
  void SetUnpushed(std::vector<FlatRange> unpushed);
  // `values` is the flat space to push: the gradient's sum, in fixed point if the job is
  // deterministic, of which frozen tensors are not read; or the initial weights. From `begin` on it
  // is final. It is sent without a copy, so it must stay as it is until the next lease.
  void Release(FlatValues values, int64_t begin);

  // Ends the owner's part in the lease, and releases all of `values` if the lease pushes any. The
  // node fills in `lease`, `abandoned` and `compute_seconds`. A lost lease needs no arguments.
  void Finish(LeaseResult result = {}, std::optional<FlatValues> values = std::nullopt);
  // Finishes a training lease on devices. No lease begins until the node and the shard have let go
  // of `gradient`, of which the owner must keep no copy.
  void Finish(LeaseResult result, Payload gradient);

  // The oldest version that the current lease has read, or 0 if a new term has voided its weights.
  int64_t oldest_read() const;

  // The job's id, once there is a config.
  uint64_t job() const { return job_; }

  // The totals of weights, rows and gradients, without headers.
  int64_t bytes_pulled() const { return bytes_pulled_; }
  int64_t bytes_pushed() const { return bytes_pushed_; }

 private:
  enum class Stage { kReady, kComputing, kFinishing };

  // The state of the current lease.
  struct Work {
    LeaseResult result;
    int shards = 0;  // The number of shards in the lease's term.
    Stage stage = Stage::kReady;
    bool pulled = false;
    bool closed = false;      // The lease's round or term is over, so no shard needs it.
    bool dropped = false;     // The coordinator has taken the lease away, and wants no result.
    bool torn = false;        // Weights changed under the lease, so its results are void.
    bool lacks_rows = false;  // The lease was over before requested rows or weights had come.
    std::vector<FlatRange> unpushed;
    std::optional<FlatValues> values;
    int64_t released_from = 0;
    std::optional<Pusher> pusher;
    std::optional<DeviceExchange> exchange;  // If set, it replaces the pullers and the pusher.

    std::optional<Puller> late_puller;    // Lasts from RequestWeights until its weights are taken.
    std::optional<RowPuller> row_puller;  // Lasts until its rows are taken, or else to the end.
    bool requested_rows = false;
    int64_t oldest_rows_read = std::numeric_limits<int64_t>::max();
    std::vector<Payload> row_gradients;
    std::optional<RowPusher> row_pusher;

    absl::Time began;
    std::optional<absl::Time> waiting_since;
    absl::Duration waited;

    std::optional<TraceSpan> pull_span;
    std::optional<TraceSpan> row_pull_span;
    std::optional<TraceSpan> push_span;
    std::optional<TraceSpan> finish_span;
    int64_t pulled_before = 0;
    int64_t pushed_before = 0;

    const Lease& lease() const { return result.lease; }
    bool trains() const { return lease().kind == LeaseKind::kTrain; }
    bool lost() const { return lacks_rows || (!pulled && (closed || dropped)); }
    bool moves_rows() const {
      return (row_puller && !row_puller->done()) || (row_pusher && !row_pusher->done());
    }
  };

  void OnJobMessage(const Message& message) override;
  void Report() override;
  void OnWelcome() override;
  void OnTick() override;

  void OnWorkerOrder(const WorkerOrder& order, uint64_t term);
  void OnWeights(const Weights& weights);
  void OnPulledRows(const PulledRows& rows);
  void OnPushAck(const PushAck& ack);
  void OnInquiryReply(PeerId from, const InquiryReply& reply);
  // Whether a message too large to repeat with every heartbeat should go to the coordinator now.
  // While the last one may still be on its way, this inquires instead.
  bool MaySendLargeMessage();
  void WatchServers();
  void Advance();
  void StartLease();
  bool StaysOnDevices(const Lease& lease) const;
  // Makes the pullers that a lease needs, and returns whether the frozen chunks have come.
  bool PreparePullers();
  void ContinuePull();
  void EndPullSpan();
  void ContinuePush();
  void ContinueExchange();
  void ContinueLatePull();
  // Returns false if the weights are not for the pull that RequestWeights began.
  bool OnRequestedWeights(const Weights& weights);
  void ContinueRowPull();
  void ContinueRowPush();
  bool TrainsTables() const;
  // Records whether the owner is blocked by a pull, and returns that.
  bool OwnerWaits(bool waits);
  // Whether no pull or push of the lease is under way any more.
  bool settled() const;
  // Returns false if the node has ended, so that nothing is left to do.
  bool RecordResult(LeaseResult result);
  void CheckWeights();
  void EndLease();
  void SendPulls(Puller& puller);
  // Returns the pulls and pushes that are under way, or were in this lease.
  std::vector<Transfer*> Transfers();
  bool transferring() const;
  WireFormat format() const;
  Transfer MakeTransfer() const;
  PeerId ServerOf(int chunk) const;

  std::optional<Offer> offer_;
  // When the offer or an evaluation's result left, unless it is known to be no longer on its way.
  std::optional<absl::Duration> large_message_sent_at_;
  ChunkLayout layout_;
  absl::Span<float> weights_;
  WeightsAccess access_ = WeightsAccess::kCopy;
  const SharedSegment* push_segment_ = nullptr;
  PeerId hosted_shard_ = 0;
  std::vector<Endpoint> servers_;  // The servers of term_, by shard.
  ServerSilence silence_;
  bool pulls_export_ = false;  // The coordinator sends trained chunks and rows; see WorkerOrder.

  WorkerOrder order_;  // The newest order.
  uint64_t order_term_ = 0;
  std::unique_ptr<Work> work_;
  std::optional<LeaseResult> last_result_;
  bool reported_transferring_ = false;

  // Both pullers are made once a term. The pull of the frozen chunks outlasts leases, or a newcomer
  // to a job with short steps would never finish it.
  std::optional<Puller> trained_;
  std::optional<Puller> frozen_;
  // Every pushed payload shares this owner, whose count shows when the network has freed them all.
  std::shared_ptr<const int> pushed_owner_ = std::make_shared<int>();
  uint64_t row_pulls_ = 0;  // The serial of the last pull of rows.
  int64_t bytes_pulled_ = 0;
  int64_t bytes_pushed_ = 0;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_WORKER_NODE_H_
