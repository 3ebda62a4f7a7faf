#ifndef TESTS_SIMULATOR_WIRE_H_
#define TESTS_SIMULATOR_WIRE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "common/protocol/messages.h"
#include "common/protocol/transport/shared_links.h"
#include "tests/simulator/scenario.h"
#include "tests/simulator/world.h"

namespace shoal::simulator {

// The network: it delays, loses, repeats and reorders messages. Payloads queue for the sender's
// link and then for the receiver's, and a connection keeps its order unless a message is late. A
// payload stays lent while it is under way, and the world fails if it changes meanwhile. What
// arrives is a copy, unless the payload is in shared memory, where it is read as late as a real
// peer would.
class Wire {
 public:
  // Whether a partition swallows what one peer sends to another.
  using Cut = std::function<bool(PeerId from, PeerId to)>;

  Wire(World& world, const Scenario& scenario, std::function<void(Message)> arrive)
      : world_(world),
        latency_(scenario.latency),
        bytes_per_second_(scenario.link_bytes_per_second),
        faults_(scenario.network),
        arrive_(std::move(arrive)) {}

  void Send(Message message);

  // The peer has ended.
  void Forget(PeerId peer) { links_.erase(peer); }

  void Partition(Cut cut, absl::Duration duration);
  void EndPartitions() { cuts_.clear(); }
  void EndFaults() { faults_ = {}; }

  int64_t arrivals() const { return arrivals_; }

 private:
  void Launch(Message message, const Sharing& sharing);
  // How long the message takes behind all that was sent before it.
  absl::Duration Enqueue(const Message& message);

  World& world_;
  absl::Duration latency_;
  double bytes_per_second_;
  // When each process's link will have sent, and received, what is queued for it.
  std::map<PeerId, absl::Duration> sent_until_;
  std::map<PeerId, absl::Duration> received_until_;
  // When the last message arrives on each connection: by sender, receiver and number.
  std::map<std::tuple<PeerId, PeerId, int>, absl::Duration> last_arrivals_;
  NetworkFaults faults_;
  std::function<void(Message)> arrive_;
  std::vector<std::pair<Cut, absl::Duration>>
      cuts_;  // The partitions, each with the time at which it ends.
  std::map<PeerId, SharedLinks> links_;
  int64_t arrivals_ = 0;
};

}  // namespace shoal::simulator

#endif  // TESTS_SIMULATOR_WIRE_H_
