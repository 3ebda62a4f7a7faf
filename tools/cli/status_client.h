#ifndef TOOLS_CLI_STATUS_CLIENT_H_
#define TOOLS_CLI_STATUS_CLIENT_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/transport/join_target.h"
#include "common/transport/network.h"

namespace shoal {

// Asks a coordinator how its job stands.
class StatusClient {
 public:
  static absl::StatusOr<StatusClient> Create();

  // Asks the job of `sighting`, which has an address and a key that could be read, and waits up to
  // `timeout` for an answer to this or an earlier question. Repeated calls try each address.
  std::optional<std::string> Ask(const JoinTarget::Sighting& sighting, absl::Duration timeout);

  absl::Status Refusal() const { return network_->Refusal(); }

 private:
  PeerId id_ = RandomId();
  std::unique_ptr<Network> network_;
  std::vector<Address> addresses_;
  absl::Time since_;  // When the search among those began.
  std::optional<Address> proven_;
};

}  // namespace shoal

#endif  // TOOLS_CLI_STATUS_CLIENT_H_
