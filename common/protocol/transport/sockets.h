// What the two ends of a connection share. Failures are thrown as zmq::error_t.
#ifndef COMMON_PROTOCOL_TRANSPORT_SOCKETS_H_
#define COMMON_PROTOCOL_TRANSPORT_SOCKETS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include <zmq.hpp>

#include "common/protocol/transport/job_key.h"

namespace shoal {

// A peer that announces a larger frame is disconnected.
inline constexpr int64_t kMaxFrameBytes = 128 << 20;

// What a listener demands and a caller shows: CURVE with a key, else a token in the clear, else
// nothing.
struct Credential {
  std::optional<JobKey> key;
  std::string token;

  bool operator==(const Credential&) const = default;
};

// Returns 0 or an errno value. Never blocks.
int SendFrame(zmq::socket_t& socket, zmq::message_t frame, bool more);

// Returns the frames of one message, or none if no message is waiting.
std::vector<zmq::message_t> ReceiveFrames(zmq::socket_t& socket);

// A socket and what happens to its connections, without which a refusal would look like silence.
class WatchedSocket {
 public:
  struct Event {
    int kind;   // ZMQ_EVENT_*.
    int value;  // The reason, if a handshake failed.
  };

  WatchedSocket(zmq::context_t& context, zmq::socket_type type, bool ipv6);
  WatchedSocket(const WatchedSocket&) = delete;
  WatchedSocket& operator=(const WatchedSocket&) = delete;
  ~WatchedSocket();

  zmq::socket_t& socket() { return socket_; }
  std::vector<Event> TakeEvents();

 private:
  zmq::socket_t events_;
  zmq::socket_t socket_;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_SOCKETS_H_
