#ifndef WORKER_CLIENT_CLIENT_H_
#define WORKER_CLIENT_CLIENT_H_

#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/base/shared_segment.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"
#include "common/protocol/transport/join_target.h"
#include "common/protocol/transport/network.h"
#include "common/protocol/transport/node_loop.h"
#include "worker/client/lease_loop.h"
#include "worker/client/worker_node.h"

namespace shoal::worker {

// A worker's connection to a job, over which a LeaseLoop works. A thread of its own runs the node,
// so that a long micro-batch does not look like a dead worker.
class Client final : public NodeHandle {
 public:
  struct Options {
    absl::Duration join_timeout;
    // Runs on the client's thread when the worker's part in the job has ended and its last messages
    // have left, whatever the computing thread is busy with. See ExitPolicy::Proceed.
    std::function<void(const absl::Status& outcome, bool was_member)> on_end;
    Labels labels;
    // An owner that handles signals itself sets this. Any thread polls it; true is a stop signal.
    std::function<bool()> interrupted;
    std::optional<int> network_threads;  // See Network::Create.
  };

  // Waits for the job's config. Null if the job is done already, or a stop signal came.
  static absl::StatusOr<std::unique_ptr<Client>> Join(const JoinTarget& target, Options options);

  // Leaves the job.
  ~Client() override;

  const Config& config() const override { return *node_.config(); }
  SharedSegment* CreateSegment(size_t bytes) override;
  void Call(absl::FunctionRef<void(WorkerNode&)> action) override;
  std::optional<absl::Status> Await(absl::FunctionRef<bool(WorkerNode&)> condition) override;

  // What a shard in this process needs to join the same job.
  const JoinTarget& target() const { return target_; }
  const Labels& labels() const { return labels_; }
  absl::Duration join_timeout() const { return join_timeout_; }

  // Links the worker to `shard`, whose loop has yet to run on `network`: see
  // WorkerNode::SetHostedShard. Once the worker has ended, and before Options::on_end, the client's
  // thread calls `end_shard`, which may wait, and which amends the outcome. Returns false, and does
  // nothing, if the worker has ended already.
  bool Host(PeerId shard, Network& network, std::function<absl::Status(absl::Status)> end_shard);

  uint64_t job() const { return node_.job(); }
  const Access& access() const { return node_.access(); }
  // Member::stop, which may be read once the client has ended.
  const std::optional<Stop>& stop() const { return node_.stop(); }

  // Tells the coordinator, unless the job has ended, and waits for the client to end. See Goodbye.
  // Afterwards the node uses neither the weights nor the gradient.
  void Leave(const absl::Status& reason, Departure departure = Departure::kOrdinary);

 private:
  Client(PeerId id, std::unique_ptr<Network> network, const JoinTarget& target,
         const Address& coordinator, Options options);

  const JoinTarget target_;
  const Labels labels_;
  const absl::Duration join_timeout_;
  // Is set only while the node has no outcome, and read only once it has one.
  std::function<absl::Status(absl::Status)> end_shard_;
  std::shared_ptr<SharedSegment> segment_;
  std::unique_ptr<Network> network_;
  WorkerNode node_;
  std::optional<NodeLoop> loop_;
  std::jthread thread_;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_CLIENT_H_
