#ifndef TOOLS_CLI_LAUNCH_JOB_WATCH_H_
#define TOOLS_CLI_LAUNCH_JOB_WATCH_H_

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "tools/cli/launch/status_client.h"

namespace shoal::cli {

// What `train` knows of its job. Only the coordinator's address comes from the run's folder; the
// rest is asked for, so that a full disk cannot make a healthy process look dead.
class JobWatch {
 public:
  struct Report {
    bool ending = false;
    std::set<std::string> servers;  // By name.
    bool has_workers = false;
    std::map<std::string, absl::Duration> worker_silences;  // By name.
    bool last_worker_was_lost = false;  // The latest worker to go did not take its leave.
  };

  JobWatch(std::string run_dir, StatusClient client)
      : run_dir_(std::move(run_dir)), client_(std::move(client)) {}

  // Never waits. `now` is any clock.
  void Update(pid_t coordinator, absl::Duration now);

  // The newest from this coordinator.
  const std::optional<Report>& report() const { return report_; }
  // The furthest that the job has ever been, which a replay does not change.
  int64_t furthest_step() const { return furthest_step_; }
  // Whether any worker has ever been admitted.
  bool anyone_joined() const { return anyone_joined_; }
  int64_t reports() const { return reports_; }
  bool has_address() const { return sighting_.has_value(); }
  // Once it has an address. Empty if the job has no key.
  const std::string& key_file() const { return key_file_; }
  // Since the coordinator started, gave its address or last answered.
  absl::Duration Silence(absl::Duration now) const { return now - answered_at_; }
  // Whether the coordinator has written its last word, after which it answers no more.
  bool HasEnded() const;

 private:
  void Read(const std::string& json);

  std::string run_dir_;
  StatusClient client_;
  pid_t coordinator_ = 0;
  std::optional<JoinTarget::Location> sighting_;
  std::string key_file_;
  absl::Duration asked_at_;
  absl::Duration answered_at_;
  std::optional<Report> report_;
  int64_t furthest_step_ = 0;
  bool anyone_joined_ = false;
  int64_t reports_ = 0;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_JOB_WATCH_H_
