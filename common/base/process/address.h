#ifndef COMMON_BASE_PROCESS_ADDRESS_H_
#define COMMON_BASE_PROCESS_ADDRESS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal {

struct Address {
  std::string host;  // A name or a number; IPv6 without brackets.
  int port = 0;

  // Reads HOST:PORT or [IPV6]:PORT.
  static absl::StatusOr<Address> Parse(std::string_view text);

  std::string ToString() const;

  bool operator==(const Address&) const = default;

  bool IsIpv6() const;
  // IsLoopback and IsWildcard look at the text, so resolve a name first.
  bool IsLoopback() const;
  bool IsWildcard() const;
};

// Replaces a host name with its number, IPv4 if it has one.
absl::StatusOr<Address> Resolve(const Address& address);

// This machine's own address on the route to `peer`. Sends nothing.
absl::StatusOr<std::string> LocalHostToward(const Address& peer);

// Connects, sends `opening`, and returns the listener's first `count` bytes, or an empty string if
// fewer come. Waits a second at most for the connection, and as long for the bytes.
std::string FirstBytesFrom(const Address& peer, std::string_view opening, size_t count);

// The address of a network interface, IPv4 if it has one. The error lists those that there are.
absl::StatusOr<std::string> HostOfInterface(const std::string& name);

// The addresses of all interfaces that are up, loopback last.
std::vector<std::string> LocalHosts(bool with_ipv6);

std::string HostName();

// What tells this machine from the others of a job: its name in Slurm, or else HostName.
std::string MachineName();

}  // namespace shoal

#endif  // COMMON_BASE_PROCESS_ADDRESS_H_
