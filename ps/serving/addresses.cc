#include "ps/serving/addresses.h"

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

// Empty if the job names no interface.
absl::StatusOr<std::string> InterfaceHost(const Config& config) {
  if (config.cluster.interface.empty()) return "";
  absl::StatusOr<std::string> host = HostOfInterface(config.cluster.interface);
  if (host.ok()) return host;
  return absl::InvalidArgumentError(
      absl::StrCat(config.Place("cluster.interface"), ": ", host.status().message()));
}

}  // namespace

absl::StatusOr<FirstServerAddresses> FirstServerAddresses::Choose(const Config& config,
                                                                  const AddressFlags& flags) {
  ASSIGN_OR_RETURN(const std::string fast, InterfaceHost(config));
  ASSIGN_OR_RETURN(const Address listen,
                   Resolve(flags.listen.value_or(Address{fast.empty() ? "127.0.0.1" : fast})));
  FirstServerAddresses chosen{listen, fast.empty() ? listen.host : fast, flags.advertise};
  chosen.advertised_shard_host =
      flags.advertise.empty() || !fast.empty() ? chosen.shard_host : flags.advertise;
  if (flags.advertise.empty()) {
    chosen.advertised_coordinator_host = !listen.IsWildcard() ? listen.host
                                         : fast.empty()       ? HostName()
                                                              : fast;
  }
  return chosen;
}

std::vector<std::string> FirstServerAddresses::Others(int port) const {
  std::vector<std::string> others;
  for (const std::string& host : coordinator.IsWildcard() ? LocalHosts(coordinator.IsIpv6())
                                                          : std::vector{coordinator.host}) {
    if (host != advertised_coordinator_host) others.push_back(Address{host, port}.ToString());
  }
  return others;
}

absl::StatusOr<ShardAddresses> ShardAddresses::Choose(const Config& config, const Access& access,
                                                      const AddressFlags& flags,
                                                      const std::string& coordinator) {
  ASSIGN_OR_RETURN(std::string own, InterfaceHost(config));
  if (own.empty()) {
    ASSIGN_OR_RETURN(Address reached, Address::Parse(coordinator));
    ASSIGN_OR_RETURN(reached, Resolve(reached));
    ASSIGN_OR_RETURN(own, LocalHostToward(reached));
    // On the coordinator's own machine, any address leads to it, and so proves nothing.
    if ((own == reached.host || reached.IsLoopback()) && Address{access.listen_host}.IsWildcard()) {
      own = access.listen_host;
    }
  }
  ASSIGN_OR_RETURN(const Address listen, Resolve(flags.listen.value_or(Address{own})));
  if (!flags.advertise.empty()) return ShardAddresses{listen, flags.advertise};
  return ShardAddresses{listen, listen.IsWildcard() ? own : listen.host};
}

}  // namespace shoal::ps
