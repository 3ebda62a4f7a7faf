// Where servers listen, and what they tell others. docs/clusters.md#addresses gives the rules.
#ifndef PS_SERVING_ADDRESSES_H_
#define PS_SERVING_ADDRESSES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/process/address.h"
#include "common/config/config.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

struct AddressFlags {
  std::optional<Address> listen;
  std::string advertise;  // A host; empty for the obvious one.
};

// Every host to listen on is a number.
struct FirstServerAddresses {
  Address coordinator;
  std::string shard_host;
  std::string advertised_coordinator_host;
  std::string advertised_shard_host;  // May be a wildcard; see Hello::address.

  static absl::StatusOr<FirstServerAddresses> Choose(const Config& config,
                                                     const AddressFlags& flags);

  bool on_loopback() const { return coordinator.IsLoopback() && Address{shard_host}.IsLoopback(); }
  // The addresses by which the coordinator may be reached, besides the advertised one.
  std::vector<std::string> Others(int port) const;
};

struct ShardAddresses {
  Address listen;
  std::string advertised_host;

  // Chooses for a server that has reached its coordinator at `coordinator`.
  static absl::StatusOr<ShardAddresses> Choose(const Config& config, const Access& access,
                                               const AddressFlags& flags,
                                               const std::string& coordinator);
};

}  // namespace shoal::ps

#endif  // PS_SERVING_ADDRESSES_H_
