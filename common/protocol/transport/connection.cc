#include "common/protocol/transport/connection.h"

#include <chrono>
#include <cstdint>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal {
namespace {

// After a refusal or a bad frame, ZeroMQ gives a connection up for good.
constexpr absl::Duration kReopenAfter = absl::Seconds(1);
// A listener answers a wrong key by hanging up, and at times a missing one too. So does one that is
// ending, but only once.
constexpr int kHangUpsOfARefusal = 5;
constexpr absl::Duration kPromptHangUp = absl::Seconds(2);
constexpr std::string_view kZmtpGreetingStart = "\xFF";
// TCP backs off to minutes between tries, and would be that late to see a partition heal.
constexpr int kConnectTimeoutMs = 8'000;
constexpr int kUnacknowledgedTimeoutMs = 30'000;

}  // namespace

Connection::Connection(zmq::context_t& context, Options options, absl::Time now)
    : context_(&context), options_(std::move(options)) {
  Open(now);
}

void Connection::Discard() {
  if (dealer_) dealer_->socket().set(zmq::sockopt::linger, 0);
  dealer_.reset();
}

void Connection::Open(absl::Time now) {
  Discard();
  idle_since_ = now;
  const absl::StatusOr<Address> address = Address::Parse(options_.address);
  if (!address.ok()) {
    failure_ = address.status().message();
    return;
  }
  is_name_ =
      !address->IsIpv6() && address->host.find_first_not_of("0123456789.") != std::string::npos;
  if (!is_name_) return Connect(*address);
  // Names are resolved on a thread that nobody waits for: a resolver may take minutes, and ZeroMQ's
  // own lookups would hold up every connection.
  std::packaged_task lookup([name = *address] { return Resolve(name); });
  lookup_ = lookup.get_future();
  std::thread(std::move(lookup)).detach();
}

void Connection::Connect(const Address& address) {
  number_ = address;
  try {
    auto dealer =
        std::make_unique<WatchedSocket>(*context_, zmq::socket_type::dealer, address.IsIpv6());
    zmq::socket_t& socket = dealer->socket();
    socket.set(zmq::sockopt::routing_id, options_.routing_id);
    socket.set(zmq::sockopt::affinity, uint64_t{1} << options_.io_thread);
    socket.set(zmq::sockopt::connect_timeout, kConnectTimeoutMs);
    socket.set(zmq::sockopt::tcp_maxrt, kUnacknowledgedTimeoutMs);
    if (const std::optional<JobKey>& key = options_.credential.key) {
      const JobKey::Pair own = key->CallerPair();
      socket.set(zmq::sockopt::curve_serverkey, key->ListenerPair().public_key);
      socket.set(zmq::sockopt::curve_publickey, own.public_key);
      socket.set(zmq::sockopt::curve_secretkey, own.secret_key);
    } else if (!options_.credential.token.empty()) {
      socket.set(zmq::sockopt::plain_username, "shoal");
      socket.set(zmq::sockopt::plain_password, options_.credential.token);
    }
    socket.connect("tcp://" + address.ToString());
    dealer_ = std::move(dealer);
    idle_since_.reset();
    if (!refused_) failure_.clear();
  } catch (const zmq::error_t& error) {
    if (error.num() == EINTR) return;
    failure_ = absl::StrCat("cannot connect to ", options_.address, ": ", error.what());
  }
}

void Connection::Maintain(absl::Time now) {
  if (dealer_) {
    for (const WatchedSocket::Event& event : dealer_->TakeEvents()) OnEvent(event, now);
  }
  if (!lookup_.valid()) {
    if (idle_since_ && absl::AbsDuration(now - *idle_since_) > kReopenAfter) Open(now);
  } else if (lookup_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    idle_since_ = now;
    const absl::StatusOr<Address> number = lookup_.get();
    if (number.ok()) return Connect(*number);
    failure_ = number.status().message();
  }
}

void Connection::OnEvent(const WatchedSocket::Event& event, absl::Time now) {
  switch (event.kind) {
    case ZMQ_EVENT_DISCONNECTED:
      idle_since_ = now;
      break;
    case ZMQ_EVENT_CONNECTED:
      connected_at_ = now;
      idle_since_.reset();
      break;
    case ZMQ_EVENT_CONNECT_RETRIED:
      // A name may have moved, so it is looked up again.
      idle_since_ = is_name_ ? std::optional(idle_since_.value_or(now)) : std::nullopt;
      break;
    case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
      hang_ups_ = 0;
      refused_ = false;
      failure_.clear();
      break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL:
      if (refused_ || now - connected_at_ > kPromptHangUp || ++hang_ups_ < kHangUpsOfARefusal) {
        break;
      }
      hang_ups_ = 0;
      // A tunnel with nothing behind it hangs up too, but sends no ZMTP greeting.
      if (FirstBytesFrom(number_, "", 1) == kZmtpGreetingStart) MarkRefused();
      break;
    case ZMQ_EVENT_HANDSHAKE_FAILED_AUTH:
      MarkRefused();
      break;
    default:
      if (event.value == ZMQ_PROTOCOL_ERROR_ZMTP_MECHANISM_MISMATCH) MarkRefused();
  }
}

void Connection::MarkRefused() {
  std::string_view reason =
      "it needs the job's key; give --key-file or SHOAL_KEY_FILE, or name the run's folder";
  if (options_.credential.key) reason = "this key is not that job's, or the job has none";
  if (!options_.credential.token.empty()) reason = "this token is not that job's";
  refused_ = true;
  failure_ = absl::StrCat("refused by ", options_.address, ": ", reason);
}

}  // namespace shoal
