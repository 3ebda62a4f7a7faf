#include "common/protocol/transport/network.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <random>
#include <utility>
#include <zmq.hpp>

#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/monitor/process_metrics.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/transfer.h"
#include "common/protocol/transport/connection.h"
#include "common/protocol/transport/inbox.h"
#include "common/protocol/transport/listener.h"
#include "common/protocol/transport/payload_frames.h"
#include "common/protocol/transport/shared_links.h"
#include "common/protocol/transport/throttled_log.h"
#include "common/protocol/wire/codec.h"

namespace shoal {
namespace {

constexpr int kMaxSockets = 32768;
// One Receive takes this many messages at most from a socket, so that a busy one starves no other.
constexpr int kMaxBurst = 32;
constexpr int kRemoteConnections = 4;
constexpr int kMaxIoThreads = 16;
constexpr absl::Duration kMaintainInterval = absl::Milliseconds(100);
constexpr absl::Duration kSweepInterval = absl::Seconds(1);
constexpr absl::Duration kForgetCallerAfter = absl::Minutes(10);

// Routing ids are text, because ZeroMQ reserves routing ids that start with a zero byte.
std::string RoutingId(PeerId peer, int connection = 0) {
  return connection == 0 ? absl::StrCat(absl::Hex(peer))
                         : absl::StrCat(absl::Hex(peer), ".", connection);
}

bool IsOnDevices(const Body& body) {
  return std::visit(
      [](const auto& message) {
        if constexpr (requires { message.packing; }) return message.packing.on_devices;
        return false;
      },
      body);
}

std::string WithoutWildcard(const std::string& text, const Routes& routes) {
  absl::StatusOr<Address> address = Address::Parse(text);
  if (!address.ok() || !address->IsWildcard()) return text;
  const auto coordinator = routes.find(kCoordinator);
  const Address own{"127.0.0.1"};
  address->host =
      (coordinator == routes.end() ? own : Address::Parse(coordinator->second).value_or(own)).host;
  return address->ToString();
}

}  // namespace

PeerId RandomId() {
  std::random_device device;
  return std::uniform_int_distribution<PeerId>(kCoordinator + 1)(device);
}

struct Network::Sockets {
  struct Route {
    // Chunks take the connections in turn when they are first named, and keep them.
    Connection& For(std::optional<int> chunk) {
      if (!chunk || connections.size() == 1) return connections.front();
      return connections[turns.try_emplace(*chunk, turns.size()).first->second %
                         connections.size()];
    }

    std::vector<Connection> connections;
    absl::flat_hash_map<int, size_t> turns;  // The key is the chunk.
    std::string address;
    Credential credential;
  };
  struct Caller {
    // The routing id on which each chunk was last named, unless that was the first connection's.
    absl::flat_hash_map<int, std::string> routing_ids;
    absl::Time last_heard;
  };

  ~Sockets() { inbox->Close(); }

  bool IsLinked(PeerId peer) const { return linked_inbox != nullptr && peer == linked_peer; }

  Credential CredentialOf(PeerId listener_id) const {
    if (listener_id == kCoordinator || access.security == Security::kEncrypted) return {key};
    return {std::nullopt, access.token};
  }

  // Returns the number of connections to a peer at `address`, where routes lead to `servers`.
  int ConnectionsTo(PeerId peer, const std::string& address, int servers) const {
    if (peer == kCoordinator || self == kCoordinator) return 1;
    const int usual =
        Address::Parse(address).value_or(Address()).IsLoopback() ? 1 : kRemoteConnections;
    // One thread encrypts all of a connection's bytes, at a fraction of a fast link's rate.
    const int all = std::max(usual, access.security == Security::kEncrypted ? io_threads : 1);
    return connections_wanted.value_or((all + servers - 1) / servers);
  }

  // Remembers the connection on which an answer to `message` belongs.
  void RememberCaller(const Message& message, std::string_view routing_id, absl::Time now) {
    const std::optional<int> chunk = ChunkOf(message.body);
    if (!chunk) return;
    if (routing_id.find('.') != std::string_view::npos) {
      Caller& caller = callers[message.from];
      caller.last_heard = now;
      caller.routing_ids[*chunk] = routing_id;
    } else if (const auto caller = callers.find(message.from); caller != callers.end()) {
      caller->second.routing_ids.erase(*chunk);
    }
  }

  std::string RoutingIdFor(const Message& message) const {
    const auto caller = callers.find(message.to);
    const std::optional<int> chunk = ChunkOf(message.body);
    if (caller == callers.end() || !chunk) return RoutingId(message.to);
    const auto id = caller->second.routing_ids.find(*chunk);
    return id == caller->second.routing_ids.end() ? RoutingId(message.to) : id->second;
  }

  // `route` is the peer that the frames came from, or 0 if they came to the listener.
  absl::StatusOr<Message> Unpack(std::vector<zmq::message_t> frames, PeerId route, absl::Time now,
                                 Sharing& sharing) {
    const size_t header = route == 0 ? 1 : 0;  // After the routing id.
    if (frames.size() <= header) return absl::DataLossError("bad message: no header");
    ASSIGN_OR_RETURN(Payload payload, JoinFrames(absl::MakeSpan(frames).subspan(header + 1)));
    AddToProcessMetric(ProcessMetric::kReceivedBytes,
                       static_cast<double>(frames[header].size() + payload.size()));
    ASSIGN_OR_RETURN(Message message,
                     Decode(frames[header].to_string_view(), std::move(payload), &sharing));
    message.to = self;
    const std::string_view routing_id = frames[0].to_string_view();
    // Orders come only over the route to the coordinator, so a token does not let one give any.
    const bool genuine =
        route != 0
            ? message.from == route
            : routing_id.substr(0, routing_id.find('.')) == RoutingId(message.from) &&
                  (message.from != kCoordinator || std::holds_alternative<Probe>(message.body));
    if (!genuine) return absl::DataLossError("bad message: not from the sender that it names");
    if (route == 0) RememberCaller(message, routing_id, now);
    return message;
  }

  void Drain(zmq::socket_t& socket, PeerId route, absl::Time now, std::vector<Message>& messages) {
    for (int burst = 0; burst < kMaxBurst; ++burst) {
      std::vector<zmq::message_t> frames = ReceiveFrames(socket);
      if (frames.empty()) return;
      Sharing sharing;
      absl::StatusOr<Message> message = Unpack(std::move(frames), route, now, sharing);
      if (!message.ok()) {
        AddToProcessMetric(ProcessMetric::kBadMessages, 1);
        log.Add("dropped", absl::StrCat("dropped a ", message.status().message()), now);
      } else if (std::holds_alternative<Probe>(message->body) ||
                 shared_links.Resolve(sharing, now, *message)) {
        messages.push_back(*std::move(message));
      }
    }
  }

  void Maintain(absl::Time now) {
    if (absl::AbsDuration(now - maintained_at) < kMaintainInterval) return;
    maintained_at = now;
    AddToProcessMetric(ProcessMetric::kSharedBytes,
                       static_cast<double>(shared_links.shared_bytes() - counted_bytes));
    counted_bytes = shared_links.shared_bytes();
    for (auto& [peer, route] : routes) {
      for (Connection& connection : route.connections) {
        const std::string before = connection.failure();
        connection.Maintain(now);
        const std::string& failure = connection.failure();
        if (!failure.empty() && (failure != before || !connection.refused())) {
          log.Add(route.address, failure, now);
        }
      }
    }
    for (const std::string& cause :
         listener ? listener->TakeRefusals() : std::vector<std::string>()) {
      AddToProcessMetric(ProcessMetric::kRefusedConnections, 1);
      log.Add(cause,
              absl::StrCat("refused a connection to port ", listener->address().port, ": ", cause),
              now);
    }
    if (absl::AbsDuration(now - swept_at) < kSweepInterval) return;
    swept_at = now;
    shared_links.Sweep(now);
    std::erase_if(callers, [now](const auto& caller) {
      return now - caller.second.last_heard > kForgetCallerAfter;
    });
  }

  PeerId self;
  int io_threads;
  // Thread 0 gets the listener. ZeroMQ gives each caller to the thread with the fewest descriptors,
  // so callers are dealt out evenly only if the idle descriptors are.
  int next_io_thread = 1;
  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
  PeerId linked_peer = 0;
  std::shared_ptr<Inbox> linked_inbox;  // Null unless there is a linked peer.
  zmq::context_t context{io_threads, kMaxSockets};
  std::optional<JobKey> key;
  Access access;
  std::optional<Listener> listener;
  std::optional<Routes> routes_wanted;  // Unset after a change of credentials.
  std::optional<int> connections_wanted;
  std::map<PeerId, Route> routes;
  std::map<PeerId, Caller> callers;  // Only callers with several connections.
  SharedLinks shared_links;
  int64_t counted_bytes = 0;  // The shared bytes that the process metric has already.
  ThrottledLog log;
  absl::Time maintained_at;
  absl::Time swept_at;
};

absl::StatusOr<std::unique_ptr<Network>> Network::Create(PeerId self, std::optional<int> threads) {
  try {
    auto sockets = std::make_unique<Sockets>(
        self, std::clamp(threads.value_or(AvailableCores()), 1, kMaxIoThreads));
    if (sockets->inbox->descriptor() < 0) throw zmq::error_t();
    return std::unique_ptr<Network>(new Network(std::move(sockets)));
  } catch (const zmq::error_t& error) {
    return absl::UnavailableError(absl::StrCat("cannot start ZeroMQ: ", error.what()));
  }
}

Network::Network(std::unique_ptr<Sockets> sockets) : sockets_(std::move(sockets)) {}

Network::~Network() = default;

void Network::Close() {
  sockets_->inbox->Close();
  sockets_->routes.clear();
  sockets_->listener.reset();
  sockets_->context.close();
}

void Network::SetKey(std::optional<JobKey> key) {
  if (key != sockets_->key) sockets_->routes_wanted.reset();
  sockets_->key = std::move(key);
}

void Network::SetAccess(const Access& access) {
  sockets_->access = access;
  sockets_->routes_wanted.reset();
}

absl::StatusOr<Address> Network::Listen(const Address& address) {
  ASSIGN_OR_RETURN(const Address number, Resolve(address));
  try {
    return sockets_->listener
        .emplace(sockets_->context, number, sockets_->CredentialOf(sockets_->self))
        .address();
  } catch (const zmq::error_t& error) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", address.ToString(), ": ", error.what(),
        error.num() == EADDRINUSE ? "; choose another port, or port 0 for a free one" : ""));
  }
}

void Network::SetConnections(int count) { sockets_->connections_wanted = count; }

void Network::Link(Network& one, Network& other) {
  for (const auto& [from, to] : {std::pair(&one, &other), std::pair(&other, &one)}) {
    from->sockets_->linked_peer = to->sockets_->self;
    from->sockets_->linked_inbox = to->sockets_->inbox;
  }
}

void Network::SetRoutes(const Routes& routes) {
  if (routes == sockets_->routes_wanted) return;
  sockets_->routes_wanted = routes;
  std::erase_if(sockets_->routes, [&](auto& entry) {
    auto& [peer, route] = entry;
    if (routes.contains(peer) && route.address == WithoutWildcard(routes.at(peer), routes) &&
        route.credential == sockets_->CredentialOf(peer)) {
      return false;
    }
    for (Connection& connection : route.connections) connection.Discard();
    return true;
  });
  const auto servers = static_cast<int>(std::ranges::count_if(routes, [&](const auto& route) {
    return route.first != kCoordinator && !sockets_->IsLinked(route.first);
  }));
  for (const auto& [peer, address] : routes) {
    if (sockets_->IsLinked(peer)) continue;
    const auto [entry, is_new] = sockets_->routes.try_emplace(peer);
    Sockets::Route& route = entry->second;
    if (is_new) {
      route.address = WithoutWildcard(address, routes);
      route.credential = sockets_->CredentialOf(peer);
    }
    // A route gains connections when other servers leave. Its chunks then change connections, which
    // at worst makes an inquiry repeat a request.
    const int wanted = sockets_->ConnectionsTo(peer, route.address, servers);
    for (auto i = static_cast<int>(route.connections.size()); i < wanted; ++i) {
      const int io_thread = sockets_->next_io_thread++ % sockets_->io_threads;
      route.connections.emplace_back(
          sockets_->context,
          Connection::Options{route.address, RoutingId(sockets_->self, i), route.credential,
                              io_thread},
          absl::Now());
    }
  }
}

bool Network::Send(const Message& message) {
  if (sockets_->IsLinked(message.to)) return sockets_->linked_inbox->Put(message);
  CHECK(!IsOnDevices(message.body));
  zmq::socket_t* socket = nullptr;
  if (const auto route = sockets_->routes.find(message.to); route != sockets_->routes.end()) {
    socket = route->second.For(ChunkOf(message.body)).socket();
  } else if (sockets_->listener) {
    socket = &sockets_->listener->socket();
    const int error = SendFrame(*socket, zmq::message_t(sockets_->RoutingIdFor(message)), true);
    if (error != 0) return error != EHOSTUNREACH;
  }
  if (socket == nullptr) return true;
  // Once a message's first frame is queued, so are the rest.
  const Frames frames = Encode(message, sockets_->shared_links.Describe(message));
  std::vector<zmq::message_t> rest = LendAsFrames(frames.payload);
  if (SendFrame(*socket, zmq::message_t(frames.header), !rest.empty()) != 0) return true;
  for (size_t index = 0; index < rest.size(); ++index) {
    SendFrame(*socket, std::move(rest[index]), index + 1 < rest.size());
  }
  AddToProcessMetric(ProcessMetric::kSentBytes,
                     static_cast<double>(frames.header.size() + frames.payload.size()));
  return true;
}

std::vector<Message> Network::Receive(absl::Duration timeout) {
  sockets_->Maintain(absl::Now());
  std::optional<Listener>& listener = sockets_->listener;
  std::vector<std::pair<zmq::socket_t*, PeerId>> sources;
  if (listener) sources.emplace_back(&listener->socket(), 0);
  for (auto& [peer, route] : sockets_->routes) {
    for (Connection& connection : route.connections) {
      if (connection.socket() != nullptr) sources.emplace_back(connection.socket(), peer);
    }
  }
  std::vector<zmq_pollitem_t> items;
  items.reserve(sources.size() + 2);
  for (const auto& [socket, peer] : sources) items.push_back({socket->handle(), 0, ZMQ_POLLIN, 0});
  if (listener) items.push_back({listener->auth_requests().handle(), 0, ZMQ_POLLIN, 0});
  items.push_back({nullptr, sockets_->inbox->descriptor(), ZMQ_POLLIN, 0});

  if (zmq_poll(items.data(), std::ssize(items), absl::ToInt64Milliseconds(timeout)) <= 0) return {};
  std::vector<Message> messages;
  if (items.back().revents != 0) messages = sockets_->inbox->Take();
  if (listener && items[sources.size()].revents != 0) listener->Authenticate();
  const absl::Time now = absl::Now();
  for (size_t i = 0; i < sources.size(); ++i) {
    if (items[i].revents != 0) sockets_->Drain(*sources[i].first, sources[i].second, now, messages);
  }
  return messages;
}

std::vector<std::string> Network::TakeLogLines() { return sockets_->log.Take(); }

absl::Status Network::Refusal() const {
  const auto route = sockets_->routes.find(kCoordinator);
  if (route == sockets_->routes.end()) return absl::OkStatus();
  const Connection& connection = route->second.connections.front();
  return connection.refused() ? absl::InvalidArgumentError(connection.failure()) : absl::OkStatus();
}

int64_t Network::shared_bytes() const { return sockets_->shared_links.shared_bytes(); }

void Network::Wake() { sockets_->inbox->Wake(); }

}  // namespace shoal
