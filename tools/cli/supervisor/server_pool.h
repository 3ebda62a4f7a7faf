#ifndef TOOLS_CLI_SUPERVISOR_SERVER_POOL_H_
#define TOOLS_CLI_SUPERVISOR_SERVER_POOL_H_

#include <map>
#include <set>
#include <vector>

#include "absl/status/status.h"
#include "common/config/config.h"
#include "tools/cli/supervisor/slot.h"

namespace shoal::cli {

// Keeps a job's servers running: starts them, restarts those that die, and kills frozen ones.
class ServerPool {
 public:
  // The arguments must outlive the pool.
  ServerPool(const Config& config, JobView& job);

  // Starts the first server, or restarts one that was killed. One that exits ends the job.
  absl::Status KeepFirst();
  // Kills a frozen first server, which no other process is in a place to notice. Fails if the
  // first server never gives its address.
  absl::Status WatchFirst();
  // Starts and replaces the other servers. The job must have a report.
  absl::Status KeepOthers();

  // The latest process of the first server, once KeepFirst has been called.
  const Process& first() const { return *slots_[0].process(); }
  bool AnyRunning() const;

 private:
  struct Membership {
    absl::Duration seen_at;  // When the server was last a member, or else first looked for.
    bool was_member = false;
  };

  void KillIfDropped(const Process& server);
  void KillSilent(const Process& server);

  const Config& config_;
  JobView& job_;
  std::vector<Slot> slots_;
  std::map<ProcessId, Membership> memberships_;  // Under the present first server.
  std::set<ProcessId> killed_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SUPERVISOR_SERVER_POOL_H_
