#include "tools/cli/supervisor/supervisor.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::cli {
namespace {

// Tools such as `timeout` send one signal twice, so only one after this time means "at once".
constexpr absl::Duration kRepeatedSignalTime = absl::Seconds(1);
// How long the other processes have to follow a first server that has ended.
constexpr absl::Duration kMemberGrace = absl::Seconds(1);
// How long the scripts of a job that did not finish have to say why, and to end.
constexpr absl::Duration kScriptGrace = absl::Seconds(5);
constexpr absl::Duration kFirstReminder = absl::Seconds(30);

}  // namespace

Supervisor::Supervisor(const Config& config, const WorkerSettings& settings)
    : config_(config),
      has_scripts_(settings.are_scripts),
      servers_(config, settings.leave_signal, job_),
      workers_(config.cluster, settings, job_) {}

std::vector<Action> Supervisor::Step(const Events& events) {
  job_.Apply(events);
  stop_signal_ = events.stop_signal;
  stop_signal_count_ = events.stop_signal_count;
  owner_has_left_ = events.owner_has_left;
  if (events.scale_request) {
    scale_request_ = events.scale_request;
    reports_at_scale_request_ = job_.reports;
  }
  awaited_scripts_.insert(awaited_scripts_.end(), events.final_workers.begin(),
                          events.final_workers.end());
  if (phase_ == Phase::kRunning) Run();
  if (phase_ == Phase::kStopping) AwaitCheckpoint();
  if (phase_ == Phase::kAwaitingMembers) AwaitMembers();
  if (phase_ == Phase::kAwaitingScripts) AwaitScripts();
  return std::exchange(job_.actions, {});
}

bool Supervisor::can_scale() const {
  return phase_ == Phase::kRunning && members_started_ && job_.report && !job_.report->ending;
}

void Supervisor::Run() {
  // An owner also leaves a job that is done, whose first server takes no notice of the signal.
  if (stop_signal_ == 0 && !owner_has_left_) {
    failure_ = KeepProcesses();
    if (failure_.ok() && servers_.first().running()) return;
  } else if (job_.processes.empty()) {
    Finish(absl::CancelledError("stopped"));
    return;
  }
  Enter(Phase::kStopping);
  stop_.signal = stop_signal_ != 0 ? stop_signal_ : SIGTERM;
  stop_.signalled = servers_.first().id;
  // From second copies or workers' GPUs, a new coordinator can still save what a killed one leaves.
  const bool workers_hold_shards = job_.report && !job_.report->shard_holders.empty();
  stop_.may_restart = (config_.cluster.replicas > 1 || workers_hold_shards) && members_started_;
  job_.Signal(servers_.first(), stop_.signal);
}

absl::Status Supervisor::KeepProcesses() {
  RETURN_IF_ERROR(servers_.KeepFirst());
  RETURN_IF_ERROR(servers_.WatchFirst());
  if (!job_.report || job_.report->ending || !servers_.first().running()) return absl::OkStatus();
  if (!std::exchange(members_started_, true)) {
    job_.actions.emplace_back(DropScaleRequest());
    scale_request_ = static_cast<int>(config_.cluster.workers);
  }
  if (scale_request_ && !workers_.ScaleAwaitsReport(*scale_request_, reports_at_scale_request_)) {
    workers_.Scale(*scale_request_);
    scale_request_.reset();
  }
  RETURN_IF_ERROR(servers_.KeepOthers());
  return workers_.Keep();
}

void Supervisor::AwaitCheckpoint() {
  if (const absl::Status failure = KeepStopping(); !failure.ok()) {
    Finish(failure);
  } else if (!servers_.first().running()) {
    Enter(Phase::kAwaitingMembers);
  }
}

absl::Status Supervisor::KeepStopping() {
  if (!servers_.first().running() && std::exchange(stop_.may_restart, false)) {
    RETURN_IF_ERROR(servers_.KeepFirst());
  }
  const Process& first = servers_.first();
  if (!first.running()) return first.exit->start_error;
  RETURN_IF_ERROR(servers_.WatchFirst());
  // A restarted first server gets the signal once it is able to take it.
  if (job_.coordinator.has_address && std::exchange(stop_.signalled, first.id) != first.id) {
    job_.Signal(first, stop_.signal);
  }
  if (time_in_phase() < kRepeatedSignalTime) {
    stop_.tolerated_signals = stop_signal_count_;
  } else if (!std::exchange(stop_.announced, true) && !job_.coordinator.has_ended) {
    job_.Log("stopping with a checkpoint; another signal stops at once, without it");
  }
  if (stop_signal_count_ > stop_.tolerated_signals) {
    return absl::AbortedError("stopped at once, with no new checkpoint");
  }
  if (time_in_phase() > kFirstReminder) job_.Remind("the first server's checkpoint");
  // A first server that answers is left to its checkpoint, however slow the link or full the disk.
  const absl::Duration timeout = absl::Seconds(config_.cluster.reconnect_timeout_s);
  if (std::min(time_in_phase(), job_.silence()) > timeout ||
      time_in_phase() > timeout + absl::Seconds(config_.cluster.wait_timeout_s)) {
    return absl::DeadlineExceededError(
        "the first server did not stop, and was killed (cluster.reconnect_timeout_s)");
  }
  return absl::OkStatus();
}

void Supervisor::AwaitMembers() {
  const ProcessExit& first = *servers_.first().exit;
  const bool scripts_explain =
      has_scripts_ && stop_signal_ == 0 && !owner_has_left_ && first.status != 0;
  if (time_in_phase() < (scripts_explain ? kScriptGrace : kMemberGrace) &&
      (servers_.AnyRunning() || workers_.AnyRunning())) {
    return;
  }
  if (first.killed) {
    const bool asked = stop_signal_ != 0 || owner_has_left_;
    Finish(asked && first.status == 128 + stop_.signal
               ? absl::CancelledError("stopped before any new step")
               : absl::AbortedError(absl::StrCat("the first server ", first.description,
                                                 "; steps since the last checkpoint are lost")));
  } else if (failure_.ok() && has_scripts_ && first.status == 0) {
    Enter(Phase::kAwaitingScripts);
  } else {
    Finish(absl::OkStatus());
  }
}

// The scripts that were in the job at its end go on after their loops.
void Supervisor::AwaitScripts() {
  for (; !awaited_scripts_.empty(); awaited_scripts_.pop_front()) {
    const std::string& name = awaited_scripts_.front();
    const Process* script = workers_.Find(name);
    if (script == nullptr) continue;
    if (stop_signal_ != 0) {
      failure_ = absl::CancelledError("stopped after the export");
      break;
    }
    if (script->running() && time_in_phase() < absl::Seconds(config_.cluster.wait_timeout_s)) {
      if (time_in_phase() > kFirstReminder) job_.Remind(name + " to end after its loop");
      return;
    }
    if (!script->running() && script->exit->status == 0) continue;
    failure_.Update(absl::AbortedError(absl::StrCat(
        "the model is exported, but after its loop ", name, " ",
        script->running() ? "did not end (cluster.wait_timeout_s)" : script->exit->description)));
  }
  Finish(absl::OkStatus());
}

void Supervisor::Enter(Phase phase) {
  phase_ = phase;
  phase_began_ = job_.now;
}

void Supervisor::Finish(const absl::Status& failure) {
  Enter(Phase::kDone);
  job_.actions.emplace_back(KillAll());
  for (const std::string& name : workers_.UnfinishedScripts()) {
    job_.actions.emplace_back(KillOrphans{name});
  }
  failure_.Update(failure);
  outcome_ = failure_.ok() ? absl::StatusOr<int>(servers_.first().exit->status) : failure_;
}

}  // namespace shoal::cli
