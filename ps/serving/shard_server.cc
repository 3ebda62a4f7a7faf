#include "ps/serving/shard_server.h"

#include "absl/memory/memory.h"
#include "common/base/monitor/trace.h"
#include "common/base/process/free_memory.h"
#include "common/base/status_macros.h"

namespace shoal::ps {

ShardServer::ShardServer(PeerId id, std::unique_ptr<Network> network, Hello hello,
                         absl::Duration join_timeout, StoreFactory make_store, int threads)
    : network_(std::move(network)),
      node_(id, std::move(hello), join_timeout, std::move(make_store),
            {.threads = threads, .free_memory = [] { return FreeMemory(); }}, &files_),
      adds_in_batches_(threads > 1) {}

absl::StatusOr<std::unique_ptr<ShardServer>> ShardServer::Open(const std::string& coordinator,
                                                               Hello hello,
                                                               absl::Duration join_timeout,
                                                               StoreFactory make_store, int threads,
                                                               std::optional<int> network_threads) {
  const PeerId id = RandomId();
  ASSIGN_OR_RETURN(std::unique_ptr<Network> network,
                   Network::Create(id, network_threads.value_or(threads)));
  auto server = absl::WrapUnique(new ShardServer(id, std::move(network), std::move(hello),
                                                 join_timeout, std::move(make_store), threads));
  server->node_.SetCoordinator(coordinator);
  return server;
}

absl::Status ShardServer::Listen(const ShardAddresses& addresses, const Access& access) {
  if (port_ == 0) {
    network_->SetAccess(access);
    ASSIGN_OR_RETURN(const Address bound, network_->Listen(addresses.listen));
    port_ = bound.port;
  }
  node_.Advertise(Address{addresses.advertised_host, port_}.ToString());
  return absl::OkStatus();
}

// Only the coordinator's first answer says how to listen. And a server that has reached it on its
// own machine needs another address if it moves.
absl::Status ShardServer::FollowCoordinator(const AddressFlags& flags) {
  const bool first_time = port_ == 0;
  if (!node_.config() || !(first_time || on_wildcard_) ||
      std::exchange(followed_, node_.coordinator()) == node_.coordinator()) {
    return absl::OkStatus();
  }
  const absl::StatusOr<ShardAddresses> addresses =
      ShardAddresses::Choose(*node_.config(), node_.access(), flags, followed_);
  if (!addresses.ok()) return first_time ? addresses.status() : absl::OkStatus();
  if (first_time) on_wildcard_ = addresses->listen.IsWildcard();
  return Listen(*addresses, node_.access());
}

NodeLoop::Hooks ShardServer::JoiningHooks(const JoinTarget& target, const AddressFlags& flags) {
  const auto follow = [this, flags] {
    if (const absl::Status status = FollowCoordinator(flags); !status.ok()) node_.Leave(status);
  };
  NodeLoop::Hooks hooks = target.HooksFor(node_, *network_);
  hooks.received = follow;
  hooks.poll = [follow, seek = std::move(hooks.poll)] {
    seek();
    follow();
  };
  return hooks;
}

absl::Status ShardServer::Run(NodeLoop::Hooks hooks) {
  hooks.received = [this, also = std::move(hooks.received)] {
    if (const std::optional<Config>& config = node_.config()) {
      StartTrace(config->output_dir, {config->trace.first_step, config->trace.steps}, "server");
    }
    if (also) also();
  };
  if (adds_in_batches_) {
    hooks.arrived = [this](absl::Span<const Message> messages) { node_.AbsorbAhead(messages); };
  }
  return NodeLoop(node_, *network_, std::move(hooks)).Run();
}

}  // namespace shoal::ps
