#ifndef COMMON_PROTOCOL_TRANSPORT_NODE_LOOP_H_
#define COMMON_PROTOCOL_TRANSPORT_NODE_LOOP_H_

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "common/protocol/node.h"
#include "common/protocol/transport/network.h"

namespace shoal {

// The thin shell around a Node: feeds it messages and the time, and sends what it gives.
class NodeLoop {
 public:
  struct Hooks {
    // These get the node's and the network's notes. Unset drops them.
    std::function<void(std::string_view)> log;
    std::function<void(std::string_view)> log_network;
    // Runs a few times a second, and may use the node.
    std::function<void()> poll;
    // Runs after each message that the node was given, and may use the node.
    std::function<void()> received;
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
  void Flush();

  Node& node_;
  Network& network_;
  Hooks hooks_;

  std::mutex mutex_;  // Guards the node and all below.
  std::condition_variable changed_;
  const std::function<bool()>* awaited_ = nullptr;  // Reset once it has held.
  std::optional<absl::Status> outcome_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_NODE_LOOP_H_
