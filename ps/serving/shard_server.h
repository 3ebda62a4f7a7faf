#ifndef PS_SERVING_SHARD_SERVER_H_
#define PS_SERVING_SHARD_SERVER_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/protocol/transport/join_target.h"
#include "common/protocol/transport/network.h"
#include "common/protocol/transport/node_loop.h"
#include "ps/checkpoint/disk_parts.h"
#include "ps/serving/addresses.h"
#include "ps/shard/shard_node.h"

namespace shoal::ps {

// A shard's node and its sockets, in shoal-server or beside a worker. One thread uses it at a time.
class ShardServer {
 public:
  // `threads` is how many the tables and the stores of `make_store` work on. Several have enough
  // to do only if pushes that arrive together are added together, so the server then does that.
  // The network has as many threads again, or `network_threads`.
  static absl::StatusOr<std::unique_ptr<ShardServer>> Open(
      const std::string& coordinator, Hello hello, absl::Duration join_timeout,
      StoreFactory make_store, int threads, std::optional<int> network_threads = std::nullopt);

  ShardNode& node() { return node_; }
  Network& network() { return *network_; }

  // Listens, unless it does already, and advertises the address.
  absl::Status Listen(const ShardAddresses& addresses, const Access& access);

  // The hooks of a server that joins another's job. They do what JoinTarget::HooksFor says, and
  // call Listen as the coordinator's answer and `flags` require.
  NodeLoop::Hooks JoiningHooks(const JoinTarget& target, const AddressFlags& flags);

  // Runs the node until it ends, and returns its outcome.
  absl::Status Run(NodeLoop::Hooks hooks);

 private:
  ShardServer(PeerId id, std::unique_ptr<Network> network, Hello hello, absl::Duration join_timeout,
              StoreFactory make_store, int threads);

  absl::Status FollowCoordinator(const AddressFlags& flags);

  std::unique_ptr<Network> network_;
  DiskParts files_{[this] { network_->Wake(); }};
  ShardNode node_;
  bool adds_in_batches_;
  int port_ = 0;
  bool on_wildcard_ = false;
  std::string followed_;  // The coordinator's address from which ours was worked out.
};

}  // namespace shoal::ps

#endif  // PS_SERVING_SHARD_SERVER_H_
