#include "tools/cli/launch/supervisor.h"

#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/process/memory_file.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/transport/cluster_file.h"
#include "ps/resolved_config.h"
#include "ps/run/console.h"
#include "tools/cli/launch/job_watch.h"
#include "tools/cli/launch/orphans.h"
#include "tools/cli/launch/post.h"
#include "tools/cli/launch/scale_request.h"
#include "tools/cli/launch/status_client.h"
#include "tools/cli/launch/worker_pool.h"

namespace shoal::cli {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(20);
// How long a process has to end, or to come back, by itself.
constexpr absl::Duration kGrace = absl::Seconds(2);
// How long the scripts of a job that did not finish have to say why, and to end.
constexpr absl::Duration kScriptGrace = absl::Seconds(5);
constexpr absl::Duration kReapInterval = absl::Seconds(1);
constexpr absl::Duration kFirstReminder = absl::Seconds(30);
constexpr absl::Duration kReminderInterval = absl::Minutes(5);

absl::Status About(std::string_view role, const absl::Status& status) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(role, " ", status.message()));
}

class Supervisor {
 public:
  Supervisor(const JobCommands& commands, const FileDescriptor& resolved_config,
             StatusClient client)
      : commands_(commands),
        config_(commands.config),
        coordinator_(commands.FirstServer(resolved_config)),
        watch_(config_.output_dir, std::move(client)),
        workers_(commands, watch_) {}

  absl::StatusOr<int> Run() {
    absl::Status failure;
    while (failure.ok() && StopSignal() == 0) {
      failure = Supervise();
      if (failure.ok() && !first().Running() && !first().killed()) break;
      Pause();
    }
    if (!coordinator_.started()) return failure.ok() ? absl::CancelledError("stopped") : failure;
    failure.Update(Stop());
    if (failure.ok() && has_scripts() && first().exit_status() == 0) failure = AwaitScripts();
    workers_.KillAll();
    Echo(/*all=*/true);
    RETURN_IF_ERROR(failure);
    return first().exit_status();
  }

 private:
  struct Sighting {
    absl::Duration at;  // When it was last a member, or else first looked for.
    bool was_member = false;
  };

  Child& first() { return coordinator_.child(); }
  bool has_scripts() const { return !commands_.script.empty(); }

  // The clock counts pauses, so that being suspended uses up no time.
  void Pause() {
    absl::SleepFor(kPause);
    clock_ += kPause;
    Echo(/*all=*/false);
    if (!has_scripts() || clock_ % kReapInterval != absl::ZeroDuration()) return;
    std::set<pid_t> started = workers_.pids();
    started.insert(coordinator_.pid());
    for (const Post& server : servers_) started.insert(server.pid());
    ReapOrphans(started);
  }

  void Echo(bool all) {
    // Ctrl-C reaches the scripts too, whose tracebacks would bury the word on the checkpoint.
    if (StopSignal() != 0) return;
    const std::string lines = workers_.TakeOutput(clock_, all);
    if (!lines.empty()) std::cout << ps::LiveLineEraser() << lines << std::flush;
  }

  absl::Status Supervise() {
    RETURN_IF_ERROR(KeepCoordinator());
    RETURN_IF_ERROR(WatchCoordinator());
    if (!watch_.report() || watch_.report()->ending || !first().Running()) return absl::OkStatus();

    if (!std::exchange(staffed_, true)) {
      for (int i = 1; i < config_.cluster.servers; ++i) {
        servers_.push_back(commands_.Server(i, watch_.key_file()));
      }
      TakeScaleRequest(config_.output_dir);  // One for an earlier run.
      RETURN_IF_ERROR(workers_.Scale(static_cast<int>(config_.cluster.workers)));
    }
    if (const std::optional<int> workers = TakeScaleRequest(config_.output_dir)) {
      RETURN_IF_ERROR(workers_.Scale(*workers));
    }
    for (int index = 1; Post& server : servers_) {
      RETURN_IF_ERROR(About("server", server.Fill(watch_.furthest_step(), clock_)));
      ReplaceIfDropped(server.child(), MemberName("server", index++));
    }
    return workers_.Keep(clock_);
  }

  // One that exits has said why, and ends the job; one that is killed is started again.
  absl::Status KeepCoordinator() {
    if (coordinator_.started()) {
      if (first().Running() || !first().killed()) return absl::OkStatus();
      Log(absl::StrCat("the first server ", first().Ending(), "; starting it again"));
    }
    sightings_.clear();
    return About("the first server", coordinator_.Fill(watch_.furthest_step(), clock_));
  }

  // No other process is in a place to notice that it has frozen.
  absl::Status WatchCoordinator() {
    watch_.Update(first().pid(), clock_);
    if (watch_.Silence(clock_) <= server_timeout() + kGrace || watch_.HasEnded()) {
      return absl::OkStatus();
    }
    if (watch_.has_address() || first().Suspended()) {
      KillSilent(first());
      return absl::OkStatus();
    }
    // It cannot be asked before it has given its address, and may be waiting for room on the disk.
    const std::string awaited =
        absl::StrCat("the first server to write ", config_.output_dir, "/cluster.json");
    Remind(awaited + "; is the disk full?");
    if (watch_.Silence(clock_) <= wait_timeout() + kGrace) return absl::OkStatus();
    return absl::DeadlineExceededError(absl::StrCat("waited ", config_.cluster.wait_timeout_s,
                                                    " s for ", awaited,
                                                    " (cluster.wait_timeout_s)"));
  }

  // A frozen server does not end by itself, and the job cannot go on until it has been replaced.
  void ReplaceIfDropped(Child& server, const std::string& name) {
    if (watch_.Silence(clock_) > kGrace / 2) return;  // The report is too old to judge by.
    Sighting& sighting = sightings_.try_emplace(server.pid(), clock_).first->second;
    if (watch_.report()->servers.contains(name)) sighting = {clock_, true};
    if (clock_ - sighting.at >
        kGrace + (sighting.was_member ? absl::ZeroDuration() : server_timeout())) {
      KillSilent(server);
    }
  }

  void KillSilent(Child& server) {
    if (!server.Running() || std::exchange(last_killed_, server.pid()) == server.pid()) return;
    Log(absl::StrCat("killing server ", server.pid(),
                     ", which has fallen silent (cluster.server_timeout_s)"));
    server.Signal(SIGKILL);
  }

  // The scripts that were in the job at its end go on after their loops.
  absl::Status AwaitScripts() {
    const absl::Duration began = clock_;
    absl::Status failure;
    for (const ProcessEntry& member :
         ReadClusterFile(config_.output_dir).value_or(ClusterFile()).workers) {
      Child* script = workers_.Find(member.name);
      if (script == nullptr) continue;
      while (script->Running() && StopSignal() == 0 && clock_ - began < wait_timeout()) {
        if (clock_ - began > kFirstReminder) Remind(member.name + " to end after its loop");
        Pause();
      }
      if (StopSignal() != 0) return absl::CancelledError("stopped after the export");
      if (!script->Running() && script->exit_status() == 0) continue;
      failure.Update(absl::AbortedError(absl::StrCat(
          "the model is exported, but after its loop ", member.name, " ",
          script->Running() ? "did not end (cluster.wait_timeout_s)" : script->Ending())));
    }
    return failure;
  }

  void Remind(std::string_view what) {
    if (clock_ - reminded_at_ < kReminderInterval) return;
    reminded_at_ = clock_;
    Log(absl::StrCat("waiting for ", what));
  }

  // Gives the first server the time for a checkpoint, and the others a moment to follow it.
  absl::Status Stop() {
    const int signal = StopSignal() != 0 ? StopSignal() : SIGTERM;
    first().Signal(signal);
    pid_t signalled = first().pid();
    const absl::Duration began = clock_;
    const absl::Duration timeout = absl::Seconds(config_.cluster.reconnect_timeout_s);
    // Tools such as `timeout` send one signal twice, so only a later one means "at once".
    int signals = StopSignalCount();
    // With second copies, a new coordinator can still save what a killed one leaves.
    for (bool may_restart = config_.cluster.replicas > 1 && staffed_;; Pause()) {
      if (!first().Running() && std::exchange(may_restart, false)) {
        RETURN_IF_ERROR(KeepCoordinator());
      }
      if (!first().Running()) break;
      RETURN_IF_ERROR(WatchCoordinator());
      if (watch_.has_address() && std::exchange(signalled, first().pid()) != first().pid()) {
        first().Signal(signal);
      }
      if (clock_ - began < kGrace / 2) signals = StopSignalCount();
      if (clock_ - began == kGrace / 2) {
        Log("stopping with a checkpoint; another signal stops at once, without it");
      }
      if (StopSignalCount() > signals) {
        return absl::AbortedError("stopped at once, with no new checkpoint");
      }
      if (clock_ - began > kFirstReminder) Remind("the first server's checkpoint");
      // A first server that answers is left to its checkpoint, however slow the link or full the
      // disk.
      if (std::min(clock_ - began, watch_.Silence(clock_)) > timeout ||
          clock_ - began > timeout + wait_timeout()) {
        return absl::DeadlineExceededError(
            "the first server did not stop, and was killed (cluster.reconnect_timeout_s)");
      }
    }
    const bool scripts_explain = has_scripts() && StopSignal() == 0 && first().exit_status() != 0;
    const absl::Duration grace = scripts_explain ? kScriptGrace : kGrace / 2;
    for (const absl::Duration ended = clock_; clock_ - ended < grace; Pause()) {
      if (std::ranges::none_of(servers_, &Post::Running) && !workers_.AnyRunning()) break;
    }
    if (!first().killed()) return absl::OkStatus();
    if (first().exit_status() == 128 + StopSignal()) {
      return absl::CancelledError("stopped before any new step");
    }
    return absl::AbortedError(absl::StrCat("the first server ", first().Ending(),
                                           "; steps since the last checkpoint are lost"));
  }

  absl::Duration server_timeout() const { return absl::Seconds(config_.cluster.server_timeout_s); }
  absl::Duration wait_timeout() const { return absl::Seconds(config_.cluster.wait_timeout_s); }

  const JobCommands& commands_;
  const Config& config_;
  Post coordinator_;
  JobWatch watch_;
  bool staffed_ = false;
  absl::Duration clock_;
  absl::Duration reminded_at_ = -absl::InfiniteDuration();
  pid_t last_killed_ = 0;
  std::vector<Post> servers_;
  std::map<pid_t, Sighting> sightings_;  // Of servers, since the coordinator started.
  WorkerPool workers_;
};

}  // namespace

absl::StatusOr<int> SuperviseJob(const JobCommands& commands) {
  ASSIGN_OR_RETURN(const FileDescriptor resolved_config,
                   CreateMemoryFile(ps::PackResolvedConfig(commands.config)));
  ASSIGN_OR_RETURN(StatusClient client, StatusClient::Create());
  if (!commands.script.empty()) AdoptOrphans();
  return Supervisor(commands, resolved_config, std::move(client)).Run();
}

}  // namespace shoal::cli
