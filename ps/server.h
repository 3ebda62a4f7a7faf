// The two ways to run shoal-server: the shell of sockets, threads and files around its nodes.
#ifndef PS_SERVER_H_
#define PS_SERVER_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/config/config.h"
#include "common/protocol/transport/exit_policy.h"
#include "common/protocol/transport/join_target.h"
#include "ps/protection.h"
#include "ps/serving/addresses.h"

namespace shoal::ps {

struct ServerOptions {
  AddressFlags addresses;
  KeyFlags key;  // Only the first server uses it.
  Labels labels;
  bool idle_when_done = false;  // A joining server needs it only if the job releases it.
  bool adds_shard = false;      // As Hello::adds_shard.
  bool supervised = false;      // `shoal train` has started this first server.
  int threads = 1;
  absl::Duration join_timeout;
  std::vector<std::string> allowed_changes;  // Config keys; see RunDirectory::Claim.
  std::string result_path;                   // Where a job that evaluates or predicts writes.
};

// Coordinates the job and holds its first shard, until the job ends.
absl::Status RunFirstServer(const Config& config, const ServerOptions& options);

// Holds a shard of another server's job, until that ends.
absl::Status RunJoiningServer(const JoinTarget& target, const ServerOptions& options,
                              const ExitPolicy& exit_policy);

}  // namespace shoal::ps

#endif  // PS_SERVER_H_
