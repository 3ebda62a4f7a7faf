#ifndef COMMON_PROTOCOL_TRANSPORT_NETWORK_H_
#define COMMON_PROTOCOL_TRANSPORT_NETWORK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/base/process/address.h"
#include "common/protocol/messages.h"
#include "common/protocol/node.h"
#include "common/protocol/transport/job_key.h"

namespace shoal {

PeerId RandomId();

// One node's ZeroMQ sockets: at most one that listens, and some for each route. Each connection is
// its own queue, so bulk data never holds up a heartbeat. A payload that lies in shared memory
// stays there if its receiver can map it. One thread uses a network, but for Wake.
class Network {
 public:
  // Up to `threads` threads copy and encrypt, each for its own connections. By default there is one
  // for each core.
  static absl::StatusOr<std::unique_ptr<Network>> Create(PeerId self,
                                                         std::optional<int> threads = std::nullopt);

  ~Network();

  // Gives queued messages a moment to leave, and lets go of every payload. Only Wake may follow.
  void Close();

  // The key guards the coordinator's socket, and `access` says what guards the other servers'.
  // Routes follow a change at the next SetRoutes.
  void SetKey(std::optional<JobKey> key);
  void SetAccess(const Access& access);

  // Returns the address that it took, with its host as a number and port 0 replaced. Call once,
  // after SetKey and SetAccess.
  absl::StatusOr<Address> Listen(const Address& address);

  // How many connections each later route to a server gets; its messages take them in turn. By
  // default the servers share four, since one seldom fills a fast link, or one over loopback. With
  // encryption they share at least one for each thread.
  void SetConnections(int count);

  // From now on, messages between the two networks' nodes pass in memory, whatever the routes say:
  // none is lost, overtaken or encoded. Only these may have Packing::on_devices. Call at most once
  // for a network, while neither sends or sets routes. Either may outlive the other.
  static void Link(Network& one, Network& other);

  // Connects and disconnects as needed. Messages queued for a dropped route are let go. A wildcard
  // host stands for that of the route to the coordinator, or without one for this machine.
  void SetRoutes(const Routes& routes);

  // Queues `message` without copying its payload, or drops it if the queue is full. Never blocks.
  // False only if its receiver had connected or been linked to us and is gone.
  bool Send(const Message& message);

  // Waits until there are messages, Wake is called, a signal arrives or `timeout` passes. Drops
  // and counts what cannot be decoded, or is not from whom it claims to be.
  std::vector<Message> Receive(absl::Duration timeout);

  // Makes Receive return. Any thread may call it.
  void Wake();

  // Returns log lines about refusals and dropped messages, with repeats left out.
  std::vector<std::string> TakeLogLines();
  // Why the coordinator will not have our key, or lack of one. OK unless that is so.
  absl::Status Refusal() const;

  // The total size of the payloads sent or received through shared memory.
  int64_t shared_bytes() const;

 private:
  struct Sockets;

  explicit Network(std::unique_ptr<Sockets> sockets);

  std::unique_ptr<Sockets> sockets_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_NETWORK_H_
