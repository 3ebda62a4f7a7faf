#ifndef WORKER_CLIENT_CLIENT_H_
#define WORKER_CLIENT_CLIENT_H_

#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/base/shared_segment.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "common/protocol/transport/join_target.h"
#include "common/protocol/transport/network.h"
#include "common/protocol/transport/node_loop.h"
#include "worker/client/worker_node.h"

namespace shoal {

// What a worker's computing thread sees of a job: join, offer, then take and finish leases. A
// thread of its own does the talking, so a long micro-batch does not look like a dead worker.
class Client {
 public:
  struct Options {
    absl::Duration join_timeout;
    // Runs on the client's thread when the worker's part in the job has ended and its last messages
    // have left, whatever the computing thread is busy with. See Afterwards::Proceed.
    std::function<void(const absl::Status& outcome, bool was_member)> on_end;
    Labels labels;
    // For an owner that handles signals itself. Polled on any thread; true acts as a stop signal.
    std::function<bool()> interrupted;
  };

  // Waits for the job's config. Null if the job is done already, or a stop signal came.
  static absl::StatusOr<std::unique_ptr<Client>> Join(const JoinTarget& target, Options options);

  // Leaves the job. The spans that were passed in must live until this or Leave returns.
  ~Client();

  const Config& config() const { return *node_.config(); }

  const Access& access() const { return node_.access(); }

  // Zeroed memory in which servers of this machine can read gradients, and which lives as long as
  // the client. Null if the job or the system will not have it. Call at most once, before
  // MakeOffer.
  std::byte* SharePushMemory(size_t bytes);

  // Once the client has ended. See Member.
  const std::optional<Stop>& stop() const { return node_.stop(); }

  // See WorkerNode for the rest.
  void MakeOffer(Offer offer, absl::Span<float> weights,
                 WeightsAccess access = WeightsAccess::kCopy);
  // Waits. Nothing once the job is done or was stopped.
  absl::StatusOr<std::optional<Lease>> NextLease();
  void PullWeights(std::vector<FlatRange> unused);
  // Waits until the flat space may be read up to `end`. False if the lease is lost.
  bool AwaitWeights(int64_t end);
  // Once all weights have come: the oldest version among them.
  int64_t OldestRead();
  void Release(FlatValues values, int64_t begin);
  void NoteFirstBatch(const Tally& tally);
  void EndJobWithLease();
  void FinishLease(const Tally& tally, FlatValues values, std::vector<uint16_t> coming_lengths = {},
                   std::vector<int> unused_tensors = {});
  void FinishEvaluation(const Tally& tally, Scores scores);
  void EndLostLease();

  // Tells the coordinator, unless the job has ended, and waits for the client to end. See Goodbye.
  void Leave(const absl::Status& reason, Departure departure = Departure::kOrdinary);

 private:
  Client(PeerId id, std::unique_ptr<Network> network, const JoinTarget& target,
         const Address& coordinator, Options options);

  std::shared_ptr<SharedSegment> push_segment_;
  std::optional<Lease> lease_;  // The computing thread's.
  absl::Time lease_began_;
  int64_t weights_ready_ = 0;  // For that lease, as far as that thread knows.

  std::unique_ptr<Network> network_;
  WorkerNode node_;
  std::optional<NodeLoop> loop_;
  std::jthread thread_;
};

}  // namespace shoal

#endif  // WORKER_CLIENT_CLIENT_H_
