#include "tools/cli/launch/run_job.h"

#include <csignal>
#include <iostream>
#include <map>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/process/memory_file.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "ps/resolved_config.h"
#include "ps/run/console.h"
#include "tools/cli/launch/job_watch.h"
#include "tools/cli/launch/log_echo.h"
#include "tools/cli/launch/orphans.h"
#include "tools/cli/launch/output_relay.h"
#include "tools/cli/launch/scale_request.h"
#include "tools/cli/supervisor/supervisor.h"

namespace shoal::cli {
namespace {

constexpr absl::Duration kStepInterval = absl::Milliseconds(20);
constexpr absl::Duration kReapInterval = absl::Seconds(1);
// After this long without output, a traceback is taken to be whole.
constexpr absl::Duration kTracebackTime = absl::Seconds(2);

// Turns what happens into the supervisor's events, and carries out its actions.
class JobRunner {
 public:
  JobRunner(const JobCommands& commands, FileDescriptor resolved_config, StatusClient client)
      : commands_(commands),
        resolved_config_(std::move(resolved_config)),
        watch_(commands.config.output_dir, std::move(client)) {}

  absl::StatusOr<int> Run() {
    const bool has_scripts = !commands_.script.empty();
    if (has_scripts) AdoptOrphans();
    // srun passes only SIGUSR1 on to its step.
    Supervisor supervisor(commands_.config,
                          {has_scripts, commands_.resources.allocation() ? SIGUSR1 : SIGTERM});
    // The clock counts steps, so that being suspended uses up no time.
    for (;; now_ += kStepInterval) {
      for (const Action& action : supervisor.Step(Observe(supervisor.can_scale()))) {
        std::visit([this](const auto& kind) { Do(kind); }, action);
      }
      Echo(/*all=*/supervisor.outcome().has_value());
      if (supervisor.outcome()) return *supervisor.outcome();
      if (has_scripts && now_ % kReapInterval == absl::ZeroDuration()) ReapOrphans(Pids());
      absl::SleepFor(kStepInterval);
    }
  }

 private:
  struct ScriptOutput {
    std::unique_ptr<OutputRelay> relay;
    absl::Duration last_at;
  };

  Events Observe(bool can_scale) {
    Events events = std::exchange(next_events_, {});
    events.now = now_;
    if (const auto first = children_.find(first_server_); first != children_.end()) {
      events.coordinator = watch_.Poll(now_);
      events.coordinator.suspended = first->second.Suspended();
    }
    for (auto& [id, child] : children_) {
      if (child.Running()) continue;
      Echo(/*all=*/false);  // Completes a script's log, whose last line Ending quotes.
      events.exits[id] = {child.exit_status(), child.killed(), child.Ending()};
      if (id == first_server_ && !child.killed()) events.final_workers = watch_.ListedWorkers();
    }
    for (const auto& [id, exit] : events.exits) children_.erase(id);
    if (can_scale) events.scale_request = TakeScaleRequest(commands_.config.output_dir);
    // Ctrl-C reaches the children too, so the signal is read after the exits that it causes.
    events.stop_signal = StopSignal();
    events.stop_signal_count = StopSignalCount();
    return events;
  }

  absl::StatusOr<Child> Start(const ProcessSpec& spec) {
    if (spec.is_first_server()) return commands_.StartFirstServer(resolved_config_);
    if (!spec.is_worker || commands_.script.empty()) {
      return commands_.StartMember(spec, watch_.key_file(), /*output=*/-1);
    }
    if (!outputs_.contains(spec.name())) {
      ASSIGN_OR_RETURN(auto relay, OutputRelay::Create(commands_.LogPath(spec.name())));
      outputs_[spec.name()].relay = std::move(relay);
    }
    const int output = outputs_[spec.name()].relay->descriptor();
    return commands_.StartMember(spec, watch_.key_file(), output);
  }

  void Do(const StartProcess& start) {
    absl::StatusOr<Child> child = Start(start.spec);
    if (!child.ok()) {
      next_events_.exits[start.id].start_error = child.status();
      return;
    }
    next_events_.pids[start.id] = child->pid();
    if (start.spec.is_first_server()) {
      first_server_ = start.id;
      watch_.Follow(child->pid());
    }
    children_.emplace(start.id, *std::move(child));
  }

  void Do(const SendSignal& signal) {
    const auto child = children_.find(signal.id);
    if (child != children_.end()) child->second.Signal(signal.number);
  }

  void Do(const KillAll& /*all*/) {
    for (auto& [id, child] : children_) child.Signal(SIGKILL);
    children_.clear();
  }

  void Do(const KillOrphans& orphans) { KillOrphansOf(orphans.worker, Pids()); }
  void Do(const DropScaleRequest& /*drop*/) { TakeScaleRequest(commands_.config.output_dir); }
  static void Do(const LogMessage& message) { Log(message.text); }

  // Shows what the scripts have printed. With `all`, no traceback is held back for its last line.
  void Echo(bool all) {
    std::string lines;
    for (auto& [name, output] : outputs_) {
      const std::string bytes = output.relay->Take();
      if (!bytes.empty()) output.last_at = now_;
      lines += echo_.Add(name, bytes);
      if (all || now_ - output.last_at > kTracebackTime) lines += echo_.Flush(name);
    }
    // Ctrl-C reaches the scripts too, whose tracebacks would bury the line about the checkpoint.
    if (!lines.empty() && StopSignal() == 0)
      std::cout << ps::LiveLineEraser() << lines << std::flush;
  }

  std::set<pid_t> Pids() const {
    std::set<pid_t> pids;
    for (const auto& [id, child] : children_) pids.insert(child.pid());
    return pids;
  }

  const JobCommands& commands_;
  FileDescriptor resolved_config_;
  JobWatch watch_;
  absl::Duration now_;
  std::map<std::string, ScriptOutput> outputs_;  // By the worker's name.
  LogEcho echo_;
  std::map<ProcessId, Child> children_;  // The processes whose exit has not been reported.
  ProcessId first_server_ = 0;
  Events next_events_;
};

}  // namespace

absl::StatusOr<int> RunJob(const JobCommands& commands) {
  ASSIGN_OR_RETURN(FileDescriptor resolved_config,
                   CreateMemoryFile(ps::PackResolvedConfig(commands.config)));
  ASSIGN_OR_RETURN(StatusClient client, StatusClient::Create());
  return JobRunner(commands, std::move(resolved_config), std::move(client)).Run();
}

}  // namespace shoal::cli
