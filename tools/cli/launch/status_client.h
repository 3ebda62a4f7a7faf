#ifndef TOOLS_CLI_LAUNCH_STATUS_CLIENT_H_
#define TOOLS_CLI_LAUNCH_STATUS_CLIENT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "common/protocol/transport/join_target.h"
#include "common/protocol/transport/network.h"

namespace shoal::cli {

// Asks a coordinator how its job stands.
class StatusClient {
 public:
  static absl::StatusOr<StatusClient> Create();

  // Asks the job of `location`, which has an address and a key that could be read, and waits up to
  // `timeout` for an answer to this or an earlier question. Repeated calls try each address.
  std::optional<std::string> Ask(const JoinTarget::Location& location, absl::Duration timeout);
  // Does as Ask, with a request that only the job location.job takes.
  std::optional<std::string> Scale(const JoinTarget::Location& location, ScaleRequest request,
                                   absl::Duration timeout);

  // From now on Ask sends `request`, but only to the job that answers first: an address may have
  // passed to another job, which must not be stopped.
  void StopWith(StopRequest request) { stop_request_ = request; }
  // How the job has ended, which its coordinator tells those who have asked it to stop.
  const std::optional<absl::Status>& outcome() const { return outcome_; }
  // The id of the job that answered first, or 0 before that.
  uint64_t job() const { return job_; }

  absl::Status Refusal() const { return network_->Refusal(); }

 private:
  std::optional<std::string> Exchange(const JoinTarget::Location& location, uint64_t job,
                                      Body request, absl::Duration timeout);

  PeerId id_ = RandomId();
  std::unique_ptr<Network> network_;
  std::vector<Address> addresses_;
  absl::Time since_;               // When the search among addresses_ began.
  std::optional<Address> proven_;  // The address that has answered.
  std::optional<StopRequest> stop_request_;
  uint64_t job_ = 0;
  bool job_answers_ = false;  // Whether the last answer from the present addresses was job_'s.
  std::optional<absl::Status> outcome_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_STATUS_CLIENT_H_
