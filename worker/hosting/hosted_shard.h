#ifndef WORKER_HOSTING_HOSTED_SHARD_H_
#define WORKER_HOSTING_HOSTED_SHARD_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>

#include "absl/status/status.h"
#include "common/base/mutex.h"
#include "ps/serving/shard_server.h"
#include "worker/client/client.h"

namespace shoal::worker {

// A server inside a worker's process, with a thread of its own and a link in memory to the worker.
//
// When the worker ends, the shard stays until the job has a checkpoint, and the client waits for
// that. If the shard fails, the worker leaves too. If the job only lets the shard go, the worker
// goes on.
class HostedShard {
 public:
  // `client` must outlive the shard, and have ended before the shard is destroyed.
  explicit HostedShard(Client& client) : client_(client) {}

  // Starts the server, and waits until the coordinator counts it as a member. After a failure the
  // worker can go on without it. What the stores use must outlive the shard. Call at most once.
  absl::Status Join(ps::StoreFactory make_store);

  // Makes the shard leave without a checkpoint, for devices that will not answer.
  void Abandon() { request_ = Request::kLeaveAtOnce; }

 private:
  enum class Request { kServe, kLeaveOnceSaved, kLeaveAtOnce };

  void Serve(ps::ShardServer& server, const JoinTarget& target);
  void FollowRequest(ps::ShardNode& node);
  // Ends the shard, and returns the outcome of the whole process.
  absl::Status OnWorkerEnd(absl::Status outcome);

  Client& client_;
  std::atomic<Request> request_ = Request::kServe;
  std::atomic<int64_t> answered_fetches_ = 0;  // See ShardNode::answered_fetches.

  Mutex mutex_;
  CondVar changed_;
  bool enrolled_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mutex_);
  // The outcome of a shard that had joined, unless the coordinator ended it.
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace shoal::worker

#endif  // WORKER_HOSTING_HOSTED_SHARD_H_
