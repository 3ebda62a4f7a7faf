#include "common/base/process/address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"

namespace shoal {
namespace {

struct SocketAddress {
  sockaddr_storage storage = {};
  socklen_t size = sizeof(sockaddr_storage);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  std::string NumericHost() {
    std::array<char, NI_MAXHOST> host = {};
    getnameinfo(get(), size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
    return host.data();
  }
};

absl::StatusOr<SocketAddress> LookUp(const Address& address) {
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &first);
  if (error != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot resolve host ", Quoted(address.host), ": ", gai_strerror(error)));
  }
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;
  SocketAddress result{.size = chosen->ai_addrlen};
  std::memcpy(&result.storage, chosen->ai_addr, chosen->ai_addrlen);
  freeaddrinfo(first);
  return result;
}

struct InterfaceAddress {
  std::string interface;
  Address address;
};

// Lists IPv4 addresses first, and no link-local ones, which mean nothing on another machine.
std::vector<InterfaceAddress> InterfaceAddresses() {
  std::vector<InterfaceAddress> found;
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
      if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != family ||
          (entry->ifa_flags & IFF_UP) == 0) {
        continue;
      }
      SocketAddress address;
      address.size = family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
      std::memcpy(&address.storage, entry->ifa_addr, address.size);
      const std::string host = address.NumericHost();
      if (!absl::StrContains(host, '%')) found.push_back({entry->ifa_name, {host}});
    }
  }
  freeifaddrs(first);
  return found;
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool ipv6 = bracketed && absl::StrContains(host, ':');
  const bool plain = std::ranges::all_of(host, [ipv6](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(ipv6 ? ".:%-_" : ".-_", c);
  });
  int port;
  if (colon == std::string_view::npos || host.empty() || !plain ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > 65535) {
    return absl::InvalidArgumentError(
        absl::StrCat("expected HOST:PORT with a port from 0 to 65535, not ", Quoted(text)));
  }
  return Address{std::string(host), port};
}

std::string Address::ToString() const {
  return IsIpv6() ? absl::StrCat("[", host, "]:", port) : absl::StrCat(host, ":", port);
}

bool Address::IsIpv6() const { return absl::StrContains(host, ':'); }
bool Address::IsLoopback() const { return host.starts_with("127.") || host == "::1"; }
bool Address::IsWildcard() const { return host == "0.0.0.0" || host == "::"; }

absl::StatusOr<Address> Resolve(const Address& address) {
  ASSIGN_OR_RETURN(SocketAddress found, LookUp(address));
  return Address{found.NumericHost(), address.port};
}

absl::StatusOr<std::string> LocalHostToward(const Address& peer) {
  ASSIGN_OR_RETURN(SocketAddress remote, LookUp(peer));
  // Connecting a datagram socket only picks the route.
  const int probe = socket(remote.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const absl::Cleanup closer = [probe] { close(probe); };
  SocketAddress local;
  if (probe < 0 || connect(probe, remote.get(), remote.size) != 0 ||
      getsockname(probe, local.get(), &local.size) != 0) {
    return absl::UnavailableError(absl::StrCat("no route to ", peer.ToString(), ": ",
                                               std::generic_category().message(errno)));
  }
  return local.NumericHost();
}

std::string FirstBytesFrom(const Address& peer, std::string_view opening, size_t count) {
  absl::StatusOr<SocketAddress> remote = LookUp(peer);
  if (!remote.ok()) return "";
  const int probe = socket(remote->storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const absl::Cleanup closer = [probe] { close(probe); };
  const timeval timeout = {.tv_sec = 1};
  std::string answer(count, 0);
  const bool answered =
      setsockopt(probe, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) == 0 &&
      setsockopt(probe, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) == 0 &&
      connect(probe, remote->get(), remote->size) == 0 &&
      send(probe, opening.data(), opening.size(), MSG_NOSIGNAL) == std::ssize(opening) &&
      recv(probe, answer.data(), count, MSG_WAITALL) == std::ssize(answer);
  return answered ? answer : "";
}

absl::StatusOr<std::string> HostOfInterface(const std::string& name) {
  std::set<std::string> others;
  for (const auto& [interface, address] : InterfaceAddresses()) {
    if (interface == name) return address.host;
    others.insert(interface);
  }
  return absl::InvalidArgumentError(absl::StrCat(MachineName(), " has no interface ", Quoted(name),
                                                 " that is up and has an address; it has ",
                                                 absl::StrJoin(others, ", ")));
}

std::vector<std::string> LocalHosts(bool with_ipv6) {
  std::vector<std::string> hosts;
  for (const auto& [interface, address] : InterfaceAddresses()) {
    if (!address.IsLoopback() && (with_ipv6 || !address.IsIpv6())) hosts.push_back(address.host);
  }
  hosts.emplace_back("127.0.0.1");
  return hosts;
}

std::string MachineName() {
  const std::string node = EnvironmentVariable("SLURMD_NODENAME");
  return node.empty() ? HostName() : node;
}

std::string HostName() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace shoal
