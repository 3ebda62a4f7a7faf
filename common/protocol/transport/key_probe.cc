#include "common/protocol/transport/key_probe.h"

#include <string>
#include <string_view>
#include <vector>
#include <zmq.hpp>

#include "absl/time/clock.h"
#include "common/protocol/transport/sockets.h"

namespace shoal {
namespace {

// A ZMTP greeting (RFC 23) has a signature and a major version, a minor version, and then the name
// of the security mechanism. A listener sends the name once it has the caller's major version.
constexpr std::string_view kSignatureAndVersion("\xFF\0\0\0\0\0\0\0\0\x7F\x03", 11);
constexpr size_t kMechanismOffset = 12;
constexpr size_t kMechanismBytes = 4;

constexpr absl::Duration kHandshakeTimeout = absl::Seconds(2);

std::optional<bool> HandshakeSucceeds(const Address& listener, const JobKey& key) try {
  zmq::context_t context;
  WatchedSocket dealer(context, zmq::socket_type::dealer, listener.IsIpv6());
  const JobKey::Pair own = key.CallerPair();
  dealer.socket().set(zmq::sockopt::linger, 0);
  dealer.socket().set(zmq::sockopt::curve_serverkey, key.ListenerPair().public_key);
  dealer.socket().set(zmq::sockopt::curve_publickey, own.public_key);
  dealer.socket().set(zmq::sockopt::curve_secretkey, own.secret_key);
  dealer.socket().connect("tcp://" + listener.ToString());
  for (const absl::Time end = absl::Now() + kHandshakeTimeout; absl::Now() < end;) {
    for (const WatchedSocket::Event& event : dealer.TakeEvents()) {
      if (event.kind == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) return true;
      if (event.kind == ZMQ_EVENT_DISCONNECTED) return false;
    }
    absl::SleepFor(absl::Milliseconds(2));
  }
  return std::nullopt;
} catch (const zmq::error_t&) {
  return std::nullopt;
}

}  // namespace

std::optional<bool> JobHasKey(const Address& coordinator, const JobKey& key) {
  const absl::StatusOr<Address> number = Resolve(coordinator);
  if (!number.ok()) return std::nullopt;
  // The greeting tells of a job without a key, which would log a handshake as a refusal.
  const std::string greeting =
      FirstBytesFrom(*number, kSignatureAndVersion, kMechanismOffset + kMechanismBytes);
  if (greeting.empty()) return std::nullopt;
  if (greeting.substr(kMechanismOffset) == "NULL") return false;
  return HandshakeSucceeds(*number, key);
}

}  // namespace shoal
