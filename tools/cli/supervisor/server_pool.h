#ifndef TOOLS_CLI_SUPERVISOR_SERVER_POOL_H_
#define TOOLS_CLI_SUPERVISOR_SERVER_POOL_H_

#include <map>
#include <optional>
#include <set>

#include "absl/status/status.h"
#include "common/config/config.h"
#include "tools/cli/supervisor/slot.h"

namespace shoal::cli {

// Keeps as many servers running as the job wants: starts them, restarts those that die, and kills
// frozen ones. When the job shrinks, its coordinator chooses which servers go, and ends them.
class ServerPool {
 public:
  // `config` and `job` must outlive the pool. `leave_signal` asks a server to leave the job.
  ServerPool(const Config& config, int leave_signal, JobView& job);

  // Starts the first server, or restarts one that was killed. One that exits ends the job.
  absl::Status KeepFirst();
  // Kills a frozen first server, which no other process is in a place to notice. Fails if the
  // first server never gives its address.
  absl::Status WatchFirst();
  // Starts, replaces and dismisses the other servers. The job must have a report.
  absl::Status KeepOthers();

  // The latest process of the first server, once KeepFirst has been called.
  const Process& first() const { return *slots_.at(0).process(); }
  bool AnyRunning() const;

 private:
  struct Membership {
    absl::Duration seen_at;  // When the server was last a member, or else first looked for.
    bool was_member = false;
  };

  // Counts the job's servers that were started by other means.
  int Guests() const;
  void ForgetUnwanted();
  void AddWanted();
  void DismissSurplusSpares();
  void KillIfDropped(const Process& server);
  void KillSilent(const Process& server);

  const Config& config_;
  const int leave_signal_;
  JobView& job_;
  std::map<int, Slot> slots_;  // By the number in the server's name.
  int wanted_;                 // As the latest report that told of it says.
  // When the present first server first reported.
  std::optional<absl::Duration> first_report_at_;
  std::set<ProcessId> dismissed_;
  std::map<ProcessId, Membership> memberships_;  // Under the present first server.
  std::set<ProcessId> killed_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SUPERVISOR_SERVER_POOL_H_
