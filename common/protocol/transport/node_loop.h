#ifndef COMMON_PROTOCOL_TRANSPORT_NODE_LOOP_H_
#define COMMON_PROTOCOL_TRANSPORT_NODE_LOOP_H_

#include <functional>
#include <optional>
#include <set>
#include <string_view>

#include "absl/status/status.h"
#include "common/base/mutex.h"
#include "common/protocol/node.h"
#include "common/protocol/transport/network.h"

namespace shoal {

// Runs a Node on a Network: feeds it messages and the time, and sends the messages that it makes.
class NodeLoop {
 public:
  struct Hooks {
    // `log` gets the node's log lines and `log_network` the network's. An unset hook drops them.
    std::function<void(std::string_view)> log;
    std::function<void(std::string_view)> log_network;
    // Runs a few times a second, and may use the node.
    std::function<void()> poll;
    // Runs after each message that the node was given, and may use the node.
    std::function<void()> received;
    // Sees the messages that have arrived together before the node is given any, and may use the
    // node.
    std::function<void(absl::Span<const Message>)> arrived;
  };

  // `node` and `network` must outlive the loop, and be used only through it while it runs.
  NodeLoop(Node& node, Network& network, Hooks hooks);

  // Runs on the calling thread until the node has an outcome, and returns that.
  absl::Status Run();

  // From any thread: runs `action`, which may use the node, and has its messages sent.
  void Call(const std::function<void()>& action);

  // From one other thread: waits until `condition`, which may use the node, returns true. Returns
  // the outcome instead if the loop ends, so the node's own deadlines bound the wait.
  std::optional<absl::Status> Await(const std::function<bool()>& condition);

 private:
  void Flush() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Tells the node of each peer in `closed_` that has no message among those just received.
  void ReportLostPeers(absl::Span<const Message> received) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  Node& node_ ABSL_GUARDED_BY(mutex_);
  Network& network_;
  Hooks hooks_;
  // The peers whose connections a send has found closed. What such a peer sent last, which says why
  // it left, may still be unread, so the node hears of the loss only after that.
  std::set<PeerId> closed_ ABSL_GUARDED_BY(mutex_);
  CondVar changed_;
  // The condition of the thread in Await. The loop resets it once it holds.
  const std::function<bool()>* awaited_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::optional<absl::Status> outcome_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_NODE_LOOP_H_
