#include "worker/client/client.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/monitor/trace.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"

namespace shoal::worker {

absl::StatusOr<std::unique_ptr<Client>> Client::Join(const JoinTarget& target, Options options) {
  ASSIGN_OR_RETURN(const std::optional<Address> coordinator,
                   target.Await(options.join_timeout, options.interrupted));
  if (!coordinator) return nullptr;
  const PeerId id = RandomId();
  ASSIGN_OR_RETURN(std::unique_ptr<Network> network, Network::Create(id, options.network_threads));
  std::unique_ptr<Client> client(
      new Client(id, std::move(network), target, *coordinator, std::move(options)));
  const std::optional<absl::Status> outcome =
      client->loop_->Await([&] { return client->node_.config().has_value(); });
  if (outcome) {
    RETURN_IF_ERROR(*outcome);
    return nullptr;
  }
  const Config& config = client->config();
  StartTrace(config.output_dir, {config.trace.first_step, config.trace.steps}, "worker");
  client->loop_->Call([&] {
    client->network_->SetAccess(client->access());
    if (const std::optional<int64_t> count = client->config().cluster.connections) {
      client->network_->SetConnections(static_cast<int>(*count));
    }
  });
  return client;
}

Client::Client(PeerId id, std::unique_ptr<Network> network, const JoinTarget& target,
               const Address& coordinator, Options options)
    : target_(target),
      labels_(options.labels),
      join_timeout_(options.join_timeout),
      network_(std::move(network)),
      node_(id, MakeHello(Role::kWorker, options.labels), options.join_timeout) {
  node_.SetCoordinator(coordinator.ToString());
  NodeLoop::Hooks hooks = target.HooksFor(node_, *network_);
  if (options.interrupted) {
    hooks.poll = [this, interrupted = std::move(options.interrupted),
                  poll = std::move(hooks.poll)] {
      if (interrupted()) node_.Interrupt();
      poll();
    };
  }
  loop_.emplace(node_, *network_, std::move(hooks));
  thread_ = std::jthread([this, on_end = std::move(options.on_end)] {
    absl::Status outcome = loop_->Run();
    network_->Close();
    if (node_.bytes_pulled() > 0) {
      Log(absl::StrCat("pulled ", node_.bytes_pulled(), " bytes, pushed ", node_.bytes_pushed(),
                       "; ", network_->shared_bytes(), " went through shared memory"));
    }
    if (end_shard_) outcome = end_shard_(std::move(outcome));
    if (node_.stop() && node_.stop()->stuck) {
      // The computing thread may never return, so nothing else would end the process.
      Log(outcome.message());
      std::_Exit(1);
    }
    if (on_end) on_end(outcome, node_.config().has_value());
  });
}

Client::~Client() { Leave(absl::OkStatus()); }

SharedSegment* Client::CreateSegment(size_t bytes) {
  segment_ = SharedSegment::Create(bytes);
  return segment_.get();
}

bool Client::Host(PeerId shard, Network& network,
                  std::function<absl::Status(absl::Status)> end_shard) {
  bool hosts = false;
  loop_->Call([&] {
    hosts = !node_.outcome();
    if (!hosts) return;
    Network::Link(*network_, network);
    node_.SetHostedShard(shard);
    end_shard_ = std::move(end_shard);
  });
  return hosts;
}

void Client::Call(absl::FunctionRef<void(WorkerNode&)> action) {
  loop_->Call([&] { action(node_); });
}

std::optional<absl::Status> Client::Await(absl::FunctionRef<bool(WorkerNode&)> condition) {
  return loop_->Await([&] { return condition(node_); });
}

void Client::Leave(const absl::Status& reason, Departure departure) {
  loop_->Call([&] { node_.Leave(reason, departure); });
  if (thread_.joinable()) thread_.join();
  node_.ForgetWeights();
}

}  // namespace shoal::worker
