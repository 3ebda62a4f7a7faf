#ifndef TOOLS_CLI_LAUNCH_JOB_WATCH_H_
#define TOOLS_CLI_LAUNCH_JOB_WATCH_H_

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "tools/cli/launch/status_client.h"
#include "tools/cli/supervisor/events.h"

namespace shoal::cli {

// Gets the supervisor its news of the coordinator. The address comes from the run's folder, but the
// reports are asked for, so that a full disk cannot make a healthy process look dead.
class JobWatch {
 public:
  JobWatch(std::string run_dir, StatusClient client)
      : run_dir_(std::move(run_dir)), client_(std::move(client)) {}

  // Turns to a new first server.
  void Follow(pid_t first_server);
  // Never waits. `now` is any clock.
  CoordinatorNews Poll(absl::Duration now);

  // The job's key, once the first server has an address. Empty if the job has none.
  const std::string& key_file() const { return key_file_; }
  // The names of the workers in cluster.json.
  std::vector<std::string> ListedWorkers() const;

 private:
  std::optional<ClusterFile> ReadOwnClusterFile() const;
  void Locate();

  std::string run_dir_;
  StatusClient client_;
  pid_t first_server_ = 0;
  std::optional<JoinTarget::Location> location_;
  std::string key_file_;
  absl::Duration asked_at_;
  bool has_ended_ = false;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_JOB_WATCH_H_
