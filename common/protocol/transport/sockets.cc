#include "common/protocol/transport/sockets.h"

#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal {
namespace {

constexpr int kClosingLingerMs = 200;
constexpr int kWatchedEvents =
    ZMQ_EVENT_CONNECTED | ZMQ_EVENT_CONNECT_RETRIED | ZMQ_EVENT_DISCONNECTED |
    ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
    ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH;

}  // namespace

int SendFrame(zmq::socket_t& socket, zmq::message_t frame, bool more) {
  const int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
  while (zmq_msg_send(frame.handle(), socket.handle(), flags) < 0) {
    if (errno != EINTR) return errno;
  }
  return 0;
}

std::vector<zmq::message_t> ReceiveFrames(zmq::socket_t& socket) {
  std::vector<zmq::message_t> frames;
  while (frames.empty() || frames.back().more()) {
    zmq::message_t frame;
    if (zmq_msg_recv(frame.handle(), socket.handle(), ZMQ_DONTWAIT) >= 0) {
      frames.push_back(std::move(frame));
    } else if (errno != EINTR) {
      return {};
    }
  }
  return frames;
}

WatchedSocket::WatchedSocket(zmq::context_t& context, zmq::socket_type type, bool ipv6)
    : events_(context, zmq::socket_type::pair), socket_(context, type) {
  socket_.set(zmq::sockopt::linger, kClosingLingerMs);
  socket_.set(zmq::sockopt::maxmsgsize, kMaxFrameBytes);
  socket_.set(zmq::sockopt::ipv6, ipv6);
  events_.set(zmq::sockopt::linger, 0);
  events_.set(zmq::sockopt::rcvhwm, 0);  // ZeroMQ's I/O thread would block on a full queue.
  static std::atomic<int64_t> sockets = 0;
  const std::string endpoint = absl::StrCat("inproc://events-", ++sockets);
  if (zmq_socket_monitor(socket_.handle(), endpoint.c_str(), kWatchedEvents) != 0) {
    throw zmq::error_t();
  }
  while (zmq_connect(events_.handle(), endpoint.c_str()) != 0) {
    if (errno != EINTR) throw zmq::error_t();
  }
}

// Monitoring is stopped first, since ZeroMQ's I/O thread would block on an event that has no
// reader.
WatchedSocket::~WatchedSocket() { zmq_socket_monitor(socket_.handle(), nullptr, 0); }

std::vector<WatchedSocket::Event> WatchedSocket::TakeEvents() {
  std::vector<Event> events;
  for (auto frames = ReceiveFrames(events_); !frames.empty(); frames = ReceiveFrames(events_)) {
    uint16_t kind;
    int32_t value;
    std::memcpy(&kind, frames[0].data(), sizeof(kind));
    std::memcpy(&value, frames[0].data<char>() + sizeof(kind), sizeof(value));
    events.push_back({kind, value});
  }
  return events;
}

}  // namespace shoal
