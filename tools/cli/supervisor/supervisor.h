#ifndef TOOLS_CLI_SUPERVISOR_SUPERVISOR_H_
#define TOOLS_CLI_SUPERVISOR_SUPERVISOR_H_

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "tools/cli/supervisor/server_pool.h"
#include "tools/cli/supervisor/worker_pool.h"

namespace shoal::cli {

// Takes a job's processes from their start to the job's end, and decides its outcome. Nothing in
// this folder does I/O or reads a clock; RunJob does that for it.
class Supervisor {
 public:
  // `config` must outlive the supervisor.
  Supervisor(const Config& config, const WorkerSettings& settings);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  // Returns the actions to carry out, in order, before the next step. Call it many times a second
  // until there is an outcome; the last actions leave no process running.
  std::vector<Action> Step(const Events& events);

  // Whether a request of `shoal scale` would be followed now.
  bool can_scale() const;
  // The exit status of the first server, which has then given the reason itself, or else a failure.
  const std::optional<absl::StatusOr<int>>& outcome() const { return outcome_; }

 private:
  // A job goes through the phases in this order, and may skip some.
  enum class Phase { kRunning, kStopping, kAwaitingMembers, kAwaitingScripts, kDone };

  // Each of these four functions does one step of its phase.
  void Run();
  void AwaitCheckpoint();
  void AwaitMembers();
  void AwaitScripts();

  absl::Status KeepProcesses();
  absl::Status KeepStopping();
  void Enter(Phase phase);
  void Finish(const absl::Status& failure);
  absl::Duration time_in_phase() const { return job_.now - phase_began_; }

  const Config& config_;
  const bool has_scripts_;
  JobView job_;
  ServerPool servers_;
  WorkerPool workers_;
  Phase phase_ = Phase::kRunning;
  absl::Duration phase_began_;
  bool members_started_ = false;
  std::optional<int> scale_request_;
  int64_t reports_at_scale_request_ = 0;
  int stop_signal_ = 0;
  int stop_signal_count_ = 0;
  bool owner_has_left_ = false;
  // The state of the phase kStopping.
  struct {
    int signal = 0;           // What the first server is sent.
    ProcessId signalled = 0;  // The first server that has been sent it.
    int tolerated_signals = 0;
    bool announced = false;
    bool may_restart = false;
  } stop_;
  std::deque<std::string> awaited_scripts_;
  absl::Status failure_;  // The first one.
  std::optional<absl::StatusOr<int>> outcome_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SUPERVISOR_SUPERVISOR_H_
