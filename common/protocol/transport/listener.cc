#include "common/protocol/transport/listener.h"

#include <openssl/crypto.h>

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal {
namespace {

// The frames of a request to ZeroMQ's authentication protocol (ZAP, RFC 27). The secret is the
// last.
constexpr size_t kRequestId = 1;
constexpr size_t kCallerHost = 3;
constexpr size_t kFirstCredential = 6;

// Frees what is held for a peer whose machine vanished while nothing was being sent to it.
constexpr int kKeepAliveIdleS = 60;

bool EqualInConstantTime(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace

Listener::Listener(zmq::context_t& context, Address address, const Credential& credential)
    : address_(std::move(address)),
      wants_key_(credential.key.has_value()),
      admitted_(credential.key ? credential.key->CallerPair().public_key : credential.token),
      auth_requests_(context, zmq::socket_type::rep),
      router_(context, zmq::socket_type::router, address_.IsIpv6()) {
  // The handler is bound first, since without it CURVE admits anyone who knows the public key.
  auth_requests_.set(zmq::sockopt::linger, 0);
  auth_requests_.bind("inproc://zeromq.zap.01");
  zmq::socket_t& router = socket();
  if (credential.key) {
    router.set(zmq::sockopt::curve_server, true);
    router.set(zmq::sockopt::curve_secretkey, credential.key->ListenerPair().secret_key);
  } else if (!credential.token.empty()) {
    router.set(zmq::sockopt::plain_server, true);
  }
  if (!admitted_.empty()) router.set(zmq::sockopt::zap_domain, "shoal");
  router.set(zmq::sockopt::router_mandatory, true);  // Tells a closed connection from a full one.
  router.set(zmq::sockopt::router_handover, true);   // A reconnecting peer keeps its id.
  router.set(zmq::sockopt::backlog, 1024);
  router.set(zmq::sockopt::tcp_keepalive, 1);
  router.set(zmq::sockopt::tcp_keepalive_idle, kKeepAliveIdleS);
  router.bind("tcp://" + address_.ToString());
  const std::string endpoint = router.get(zmq::sockopt::last_endpoint);
  address_.port = std::stoi(endpoint.substr(endpoint.rfind(':') + 1));
}

void Listener::Authenticate() {
  const std::vector<zmq::message_t> request = ReceiveFrames(auth_requests_);
  if (request.size() <= kCallerHost) return;
  const bool admitted = request.size() > kFirstCredential &&
                        EqualInConstantTime(request.back().to_string_view(), admitted_);
  if (!admitted) {
    refusals_.push_back(absl::StrCat(request[kCallerHost].to_string_view(), " showed a ",
                                     wants_key_ ? "key" : "token", " that is not the job's"));
  }
  // The reply's frames: version, request id, status, status text, user and empty metadata.
  for (const std::string_view frame : std::initializer_list<std::string_view>{
           "1.0", request[kRequestId].to_string_view(), admitted ? "200" : "400", "", ""}) {
    SendFrame(auth_requests_, zmq::message_t(frame), true);
  }
  SendFrame(auth_requests_, {}, false);
}

std::vector<std::string> Listener::TakeRefusals() {
  for (const auto [kind, value] : router_.TakeEvents()) {
    if (kind != ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL) continue;
    if (value == ZMQ_PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC) {
      refusals_.emplace_back("its key is not the job's");
    } else if (value != ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH) {
      refusals_.emplace_back("it does not speak the protocol");
    } else if (admitted_.empty()) {
      refusals_.emplace_back("it has a key, and this job has none");
    } else {
      refusals_.emplace_back(wants_key_ ? "it has no key" : "it has no token");
    }
  }
  return std::exchange(refusals_, {});
}

}  // namespace shoal
