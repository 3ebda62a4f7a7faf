#ifndef TOOLS_CLI_SUPERVISOR_WORKER_POOL_H_
#define TOOLS_CLI_SUPERVISOR_WORKER_POOL_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/config/config.h"
#include "tools/cli/supervisor/slot.h"

namespace shoal::cli {

struct WorkerSettings {
  bool are_scripts = false;
  int leave_signal = 0;  // Asks a worker or a server to leave the job.
  // Whether worker 0 is the job's owner: a script that has started the supervisor. The owner counts
  // as one of the workers, but is never started, signalled or killed.
  bool has_owner = false;
};

// Keeps the wanted number of workers running: starts, restarts, kills and dismisses them.
class WorkerPool {
 public:
  // `cluster` and `job` must outlive the pool.
  WorkerPool(const ClusterConfig& cluster, const WorkerSettings& settings, JobView& job)
      : cluster_(cluster), settings_(settings), job_(job) {}

  // Asks the surplus to leave, those that hold no shard first; the job must have a report. A worker
  // that holds one stays until the job has a checkpoint. New workers start at the first Keep after
  // that, since they may need the memory of its GPUs.
  void Scale(int count);
  // Whether Scale(count) should wait, because it would choose among workers that may hold shards
  // and no report is newer than the request. `reports_at_request` is JobView::reports of that time.
  bool ScaleAwaitsReport(int count, int64_t reports_at_request) const;

  // Starts and replaces workers; the job must have a report. Fails if the job would wait in vain
  // for workers that were ours to provide.
  absl::Status Keep();

  // The latest process of the worker with that name, or null.
  const Process* Find(const std::string& name) const;
  bool AnyRunning() const;
  // The names of the scripts that still run, or that did not end well.
  std::set<std::string> UnfinishedScripts() const;

 private:
  struct Worker {
    Slot slot;
    // Both fields describe the slot's latest process.
    std::optional<int64_t> reports_at_end;  // JobView::reports, when it was found ended.
    std::optional<absl::Duration> fell_silent_at;
  };

  bool HoldsShard(const Worker& worker) const;
  bool HolderIsLeaving() const;
  // Returns whether the worker keeps its slot.
  bool KeepOne(Worker& worker);
  void KillIfFrozen(Worker& worker);
  void KillOrphansUnlessDone(const Process& ended);

  const ClusterConfig& cluster_;
  WorkerSettings settings_;
  JobView& job_;
  std::map<int, Worker> workers_;  // By the number in their name.
  std::vector<const Process*> leavers_;
  // The leavers that held a shard, each with the time at which it gives up on its checkpoint.
  std::map<ProcessId, absl::Duration> leaving_holders_;
  int wanted_ = 0;
  int given_up_ = 0;
  absl::Status failure_;  // Set once all the workers that are wanted have been given up.
  // JobView::reports, when a script that had joined last exited with status 0.
  std::optional<int64_t> reports_at_script_exit_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SUPERVISOR_WORKER_POOL_H_
