#ifndef COMMON_PROTOCOL_TRANSPORT_CONNECTION_H_
#define COMMON_PROTOCOL_TRANSPORT_CONNECTION_H_

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <zmq.hpp>

#include "absl/time/time.h"
#include "common/base/process/address.h"
#include "common/protocol/transport/sockets.h"

namespace shoal {

// A DEALER socket that keeps calling one listener, and knows why if that does not work.
class Connection {
 public:
  struct Options {
    std::string address;
    std::string routing_id;
    Credential credential;
    // The context's thread that serves the connection. ZeroMQ's own choice goes by a load that it
    // counts later, and so gives one thread all the connections that are opened together.
    int io_thread = 0;
  };

  // `context` must outlive the connection.
  Connection(zmq::context_t& context, Options options, absl::Time now);

  // The socket is null while the address is being looked up, or if it cannot be used.
  zmq::socket_t* socket() { return dealer_ ? &dealer_->socket() : nullptr; }

  // Closes the socket and drops what is queued, rather than try to deliver it.
  void Discard();

  // Handles the socket's events, and may replace the socket. Call it several times a second.
  void Maintain(absl::Time now);

  // Why no handshake succeeds, as a sentence. Empty if one has, or nobody has answered yet.
  const std::string& failure() const { return failure_; }
  // Whether the failure is that the listener will not have our credential.
  bool refused() const { return refused_; }

 private:
  void Open(absl::Time now);
  void Connect(const Address& address);
  void OnEvent(const WatchedSocket::Event& event, absl::Time now);
  void MarkRefused();

  zmq::context_t* context_;
  Options options_;
  bool is_name_ = false;
  std::future<absl::StatusOr<Address>> lookup_;
  Address number_;
  std::unique_ptr<WatchedSocket> dealer_;
  std::optional<absl::Time> idle_since_;  // Set while the socket needs to be opened anew.
  absl::Time connected_at_;
  int hang_ups_ = 0;  // Handshakes in a row that the listener has broken off.
  std::string failure_;
  bool refused_ = false;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_CONNECTION_H_
