#include "common/protocol/transport/node_loop.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "common/base/monitor/process_metrics.h"

namespace shoal {
namespace {

constexpr absl::Duration kTickInterval = absl::Milliseconds(20);
constexpr absl::Duration kPollInterval = absl::Milliseconds(100);

absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace

NodeLoop::NodeLoop(Node& node, Network& network, Hooks hooks)
    : node_(node), network_(network), hooks_(std::move(hooks)) {
  node_.Tick(SteadyNow());
}

absl::Status NodeLoop::Run() {
  const LoopWatchdog watchdog;
  absl::Time next_poll = absl::InfinitePast();
  for (std::vector<Message> messages;; messages = network_.Receive(kTickInterval)) {
    const MutexLock lock(mutex_);
    absl::Time now = SteadyNow();
    if (now >= next_poll) {
      next_poll = now + kPollInterval;
      watchdog.Beat();
      if (hooks_.poll) hooks_.poll();
    }
    try {
      node_.Tick(now);
      ReportLostPeers(messages);
      Flush();
      if (hooks_.arrived) hooks_.arrived(messages);
      for (Message& message : messages) {
        node_.Receive(std::exchange(message, {}));  // Frees its payload at once.
        if (hooks_.received) hooks_.received();
        // A backlog of slow messages must not silence the heartbeat.
        if (SteadyNow() - now > kTickInterval) node_.Tick(now = SteadyNow());
        Flush();
      }
    } catch (const std::bad_alloc&) {
      node_.OutOfMemory();
      Flush();
    }
    outcome_ = node_.outcome();
    // The loop tests the condition, so that the waiting thread does not wake for every chunk.
    if (outcome_ || (awaited_ != nullptr && (*awaited_)())) {
      awaited_ = nullptr;
      changed_.notify_all();
    }
    if (outcome_) return *outcome_;
  }
}

void NodeLoop::Flush() {
  network_.SetRoutes(node_.routes());
  for (auto messages = node_.TakeMessages(); !messages.empty(); messages = node_.TakeMessages()) {
    for (const Message& message : messages) {
      if (!network_.Send(message)) closed_.insert(message.to);
    }
  }
  for (const std::string& line : network_.TakeLogLines()) {
    if (hooks_.log_network) hooks_.log_network(line);
  }
  for (const std::string& line : node_.TakeLogLines()) {
    if (hooks_.log) hooks_.log(line);
  }
}

void NodeLoop::ReportLostPeers(absl::Span<const Message> received) {
  for (const PeerId peer : std::exchange(closed_, {})) {
    if (std::ranges::count(received, peer, &Message::from) > 0) {
      closed_.insert(peer);
    } else {
      node_.PeerLost(peer);
    }
  }
}

void NodeLoop::Call(const std::function<void()>& action) {
  {
    const MutexLock lock(mutex_);
    node_.Tick(SteadyNow());
    action();
  }
  network_.Wake();
}

std::optional<absl::Status> NodeLoop::Await(const std::function<bool()>& condition) {
  const MutexLock lock(mutex_);
  node_.Tick(SteadyNow());
  if (outcome_ || condition()) return outcome_;
  awaited_ = &condition;
  while (awaited_ != nullptr) changed_.wait(mutex_);
  return outcome_;
}

}  // namespace shoal
