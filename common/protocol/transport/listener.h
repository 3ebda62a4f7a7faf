#ifndef COMMON_PROTOCOL_TRANSPORT_LISTENER_H_
#define COMMON_PROTOCOL_TRANSPORT_LISTENER_H_

#include <string>
#include <vector>
#include <zmq.hpp>

#include "common/base/process/address.h"
#include "common/protocol/transport/sockets.h"

namespace shoal {

// A ROUTER socket that admits only those who show its credential. A context can have one.
class Listener {
 public:
  // `address` has a number for its host. Throws zmq::error_t.
  Listener(zmq::context_t& context, Address address, const Credential& credential);

  // The bound address, which has the real port if port 0 was asked for.
  const Address& address() const { return address_; }
  zmq::socket_t& socket() { return router_.socket(); }

  // ZeroMQ's authentication socket. When it is readable, Authenticate admits or refuses a caller.
  zmq::socket_t& auth_requests() { return auth_requests_; }
  void Authenticate();

  // Returns the reason for each connection that was refused since the last call.
  std::vector<std::string> TakeRefusals();

 private:
  Address address_;
  bool wants_key_;
  std::string admitted_;  // The callers' public key, or the token.
  zmq::socket_t auth_requests_;
  WatchedSocket router_;
  std::vector<std::string> refusals_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_LISTENER_H_
