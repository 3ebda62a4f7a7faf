#ifndef COMMON_PROTOCOL_NODE_H_
#define COMMON_PROTOCOL_NODE_H_

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"

namespace shoal {

inline constexpr absl::Duration kHeartbeatInterval = absl::Milliseconds(250);

// The addresses that a node wants connections to. Any other peer connects to the node.
using Routes = std::map<PeerId, std::string>;

// A state machine of the protocol: the coordinator, a shard's server or a worker. It takes messages
// and the time, and gives messages; it has no socket, thread or clock, so a whole cluster can run
// inside one test. Not thread-safe.
class Node {
 public:
  virtual ~Node() = default;

  // Call before any other method, and then at least every few tens of milliseconds. `now` is any
  // clock that never goes back.
  void Tick(absl::Time now) {
    awake_ += std::min(now - now_.value_or(now), kLongestTick);
    now_ = now;
    if (outcome_) return;
    if (awake_ >= next_heartbeat_) {
      next_heartbeat_ = awake_ + kHeartbeatInterval;
      OnHeartbeat();
    }
    OnTick();
  }

  void Receive(const Message& message) {
    if (!outcome_) OnMessage(message);
  }

  // Tells the node that the connection which `peer` had made is closed.
  virtual void PeerLost(PeerId /*peer*/) {}

  // Tells the node that the process was asked to end. Called repeatedly until the node has ended.
  virtual void Interrupt() = 0;

  // Tells the node that one of its methods threw std::bad_alloc, so it must end.
  virtual void OutOfMemory() { End(absl::ResourceExhaustedError("out of memory")); }

  std::vector<Message> TakeMessages() { return std::exchange(outbox_, {}); }
  // Returns the lines that the node wants in the process's log.
  std::vector<std::string> TakeLogLines() { return std::exchange(log_lines_, {}); }

  PeerId id() const { return id_; }
  const Routes& routes() const { return routes_; }
  // The outcome is set once the node has ended. Its last messages must still be sent.
  const std::optional<absl::Status>& outcome() const { return outcome_; }

 protected:
  explicit Node(PeerId id) : id_(id) {}

  virtual void OnMessage(const Message& message) = 0;
  virtual void OnHeartbeat() = 0;
  virtual void OnTick() {}

  void Send(PeerId to, Body body) { outbox_.push_back({id_, to, job_, term_, std::move(body)}); }
  void Log(std::string line) { log_lines_.push_back(std::move(line)); }
  void End(absl::Status outcome) {
    if (!outcome_) outcome_ = std::move(outcome);
  }

  absl::Time now() const { return *now_; }
  // How long the node has been running, for deadlines. It leaves out the time for which the process
  // was frozen, so that waking up does not make every peer look dead.
  absl::Duration awake() const { return awake_; }

  uint64_t job_ = 0;
  uint64_t term_ = 0;
  Routes routes_;

 private:
  static constexpr absl::Duration kLongestTick = absl::Milliseconds(500);

  PeerId id_;
  std::optional<absl::Time> now_;
  absl::Duration awake_;
  absl::Duration next_heartbeat_;
  std::vector<Message> outbox_;
  std::vector<std::string> log_lines_;
  std::optional<absl::Status> outcome_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_NODE_H_
