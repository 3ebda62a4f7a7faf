#ifndef TOOLS_CLI_LAUNCH_WORKER_POOL_H_
#define TOOLS_CLI_LAUNCH_WORKER_POOL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "tools/cli/launch/job_commands.h"
#include "tools/cli/launch/job_watch.h"
#include "tools/cli/launch/log_echo.h"
#include "tools/cli/launch/output_relay.h"
#include "tools/cli/launch/post.h"

namespace shoal::cli {

// The workers that `train` starts, restarts and ends. `now` is the supervisor's clock throughout.
class WorkerPool {
 public:
  // Both must outlive the pool.
  WorkerPool(const JobCommands& commands, const JobWatch& watch)
      : commands_(commands), watch_(watch) {}

  // Asks the surplus to leave. New workers start at the next Keep.
  absl::Status Scale(int count);

  // Starts and replaces workers; the watch must have a report. Fails if the job would wait in vain
  // for workers that were ours to provide.
  absl::Status Keep(absl::Duration now);

  // What the scripts have printed since the last call, as lines for the terminal. With `all`, no
  // traceback is held back for its last line.
  std::string TakeOutput(absl::Duration now, bool all);

  // The process of the worker with that name, or null.
  Child* Find(const std::string& name);
  bool AnyRunning();
  std::set<pid_t> pids() const;

  // Kills every worker, and what those that did not end well have left.
  void KillAll();

 private:
  struct Worker {
    Post post;
    // The rest is about the post's present process.
    std::optional<int64_t> reports_at_end;  // JobWatch::reports, when it was found ended.
    std::optional<absl::Duration> fell_silent_at;
  };
  struct Leaver {
    std::string name;
    Child child;
  };
  struct Output {
    std::unique_ptr<OutputRelay> relay;
    absl::Duration last_at;
  };

  // Returns whether the worker keeps its place.
  bool KeepOne(const std::string& name, Worker& worker, absl::Duration now);
  void KillIfFrozen(const std::string& name, Worker& worker, absl::Duration now);
  void KillOrphansUnlessDone(const std::string& name, const Child& ended) const;

  const JobCommands& commands_;
  const JobWatch& watch_;
  std::map<std::string, Output> outputs_;  // Of the scripts, by name.
  LogEcho echo_;
  std::map<int, Worker> workers_;  // By the number in their name.
  std::vector<Leaver> leavers_;
  int wanted_ = 0;
  int given_up_ = 0;
  absl::Status failure_;  // Set once all the workers that are wanted have been given up.
  // JobWatch::reports, when a script that had joined last exited with status 0.
  std::optional<int64_t> reports_at_script_exit_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_WORKER_POOL_H_
