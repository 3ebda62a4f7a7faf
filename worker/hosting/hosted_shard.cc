#include "worker/hosting/hosted_shard.h"

#include <functional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"

namespace shoal::worker {
namespace {

// How long the shard's thread may take to end after the node's own deadline for leaving.
constexpr absl::Duration kEndGrace = absl::Seconds(10);

void LogForShard(std::string_view line) { Log(absl::StrCat("shard: ", line)); }

}  // namespace

absl::Status HostedShard::Join(ps::StoreFactory make_store) {
  // The worker alone stands for the process's metrics and for its supervision.
  Hello hello = MakeHello(Role::kServer, {.name = client_.labels().name});
  std::string coordinator;
  client_.Call([&](WorkerNode& node) {
    hello.hosted_by = node.id();
    coordinator = node.coordinator();
  });
  ASSIGN_OR_RETURN(std::unique_ptr<ps::ShardServer> server,
                   ps::ShardServer::Open(coordinator, std::move(hello), client_.join_timeout(),
                                         std::move(make_store), /*threads=*/1,
                                         /*network_threads=*/AvailableCores()));
  if (!client_.Host(server->node().id(), server->network(),
                    std::bind_front(&HostedShard::OnWorkerEnd, this))) {
    return absl::CancelledError("the worker has ended");
  }
  // The thread owns the server, so that a shard which has been let go frees its memory.
  thread_ = std::jthread([this, server = std::move(server), target = client_.target()]() mutable {
    Serve(*server, target);
    server.reset();
  });
  // The node's deadlines and the coordinator's probe bound this wait.
  const MutexLock lock(mutex_);
  while (!enrolled_ && !outcome_) changed_.wait(mutex_);
  if (enrolled_) return absl::OkStatus();
  return outcome_->ok() ? absl::CancelledError("it has left the job") : *outcome_;
}

void HostedShard::Serve(ps::ShardServer& server, const JoinTarget& target) {
  ps::ShardNode& node = server.node();
  NodeLoop::Hooks hooks = server.JoiningHooks(target, {});
  hooks.log = hooks.log_network = LogForShard;
  hooks.poll = [&, also = std::move(hooks.poll)] {
    also();
    FollowRequest(node);
    answered_fetches_ = node.answered_fetches();
  };
  hooks.received = [&, also = std::move(hooks.received), announced = false]() mutable {
    also();
    if (!node.enrolled() || std::exchange(announced, true)) return;
    const MutexLock lock(mutex_);
    enrolled_ = true;
    changed_.notify_all();
  };
  const absl::Status outcome = server.Run(std::move(hooks));
  server.network().Close();

  absl::Status failure;
  if (!outcome.ok() && node.stop()) {
    LogForShard(outcome.message());
  } else if (!outcome.ok() && node.enrolled()) {
    failure = outcome;
    client_.Call([&](WorkerNode& worker) { worker.Leave(failure); });
  }
  const MutexLock lock(mutex_);
  outcome_ = outcome;
  failure_ = failure;
  changed_.notify_all();
}

void HostedShard::FollowRequest(ps::ShardNode& node) {
  const Request request = request_;
  if (request == Request::kServe) return;
  if (request == Request::kLeaveOnceSaved && node.copy(0) != nullptr) return node.Interrupt();
  node.Leave(absl::OkStatus());
}

absl::Status HostedShard::OnWorkerEnd(absl::Status outcome) {
  const bool job_is_done = client_.stop() && client_.stop()->outcome.ok();
  Request serving = Request::kServe;
  request_.compare_exchange_strong(serving,
                                   job_is_done ? Request::kLeaveAtOnce : Request::kLeaveOnceSaved);

  const absl::Duration timeout =
      absl::Seconds(client_.config().cluster.reconnect_timeout_s) + kEndGrace;
  // Counting pauses leaves out any time for which the process is frozen.
  constexpr absl::Duration kPause = absl::Milliseconds(100);
  const MutexLock lock(mutex_);
  int64_t fetches = answered_fetches_;
  for (absl::Duration waited; !outcome_ && waited < timeout; waited += kPause) {
    changed_.wait_for(mutex_, absl::ToChronoMilliseconds(kPause));
    // The node's deadline starts over with each fetch of a checkpoint, so this one must too.
    const int64_t fetches_before = std::exchange(fetches, answered_fetches_);
    if (fetches != fetches_before) waited = absl::ZeroDuration();
  }
  if (!outcome_) {
    failure_ = absl::DeadlineExceededError(absl::StrCat("the shard on the GPU did not end within ",
                                                        absl::FormatDuration(timeout),
                                                        " (cluster.reconnect_timeout_s)"));
  }
  outcome.Update(failure_);
  return outcome;
}

}  // namespace shoal::worker
