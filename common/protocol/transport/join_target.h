#ifndef COMMON_PROTOCOL_TRANSPORT_JOIN_TARGET_H_
#define COMMON_PROTOCOL_TRANSPORT_JOIN_TARGET_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "common/base/process/address.h"
#include "common/protocol/member.h"
#include "common/protocol/transport/cluster_file.h"
#include "common/protocol/transport/job_key.h"
#include "common/protocol/transport/network.h"
#include "common/protocol/transport/node_loop.h"

namespace shoal {

// How long each of a coordinator's addresses is tried before the next.
inline constexpr absl::Duration kTimePerAddress = absl::Seconds(2);

// What --join names: the coordinator's address, or a run's folder, in which that address and the
// job's key may appear later and may change.
class JoinTarget {
 public:
  struct Location {
    std::vector<Address> addresses;  // Empty unless a job seems to run. Likeliest first.
    std::optional<JobState> state;   // Only a run's folder tells the state.
    uint64_t job = 0;                // Only a run's folder tells the id.
    absl::StatusOr<std::optional<JobKey>> key = std::nullopt;

    // The address to try after `time` without an answer.
    const Address& AddressAfter(absl::Duration time) const;
  };

  // The key in `key_file`, unless that is empty, stands in for the one that a folder names. With an
  // address and no `key_file`, the user's own key is shown unless the job turns it away.
  static absl::StatusOr<JoinTarget> Parse(const std::string& text,
                                          const std::string& key_file = "");

  bool is_folder() const { return !address_; }
  // Whether a refusal can only mean that another job has taken the address.
  bool knows_key() const { return is_folder() && !key_; }

  // Finds the job. For an address target this may call the job to try the user's key, and so take a
  // few seconds. Each thread needs a copy of its own.
  Location Locate() const;

  // Waits for an address to try. Returns nothing if the job has finished, a stop signal came, or
  // `interrupted`, if given, says so.
  absl::StatusOr<std::optional<Address>> Await(
      absl::Duration timeout, const std::function<bool()>& interrupted = nullptr) const;

  // The hooks of a member's loop: they log, pass on a stop signal, and look for the coordinator
  // and its key while it is silent. `member` and `network` must outlive them.
  NodeLoop::Hooks HooksFor(Member& member, Network& network) const;

 private:
  std::optional<JobKey> UserKeyToShow() const;

  std::optional<Address> address_;
  std::string run_dir_;
  std::optional<JobKey> key_;
  // The job's first answer stands, because a change of key drops the messages on a connection.
  mutable std::optional<bool> job_has_user_key_;
};

// What others are told of a process besides its machine and id. See Hello.
struct Labels {
  std::string name;
  std::string metrics;
  bool supervised = false;
};

Hello MakeHello(Role role, const Labels& labels);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_JOIN_TARGET_H_
