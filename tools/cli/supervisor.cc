#include "tools/cli/supervisor.h"

#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/process/process.h"
#include "common/status_macros.h"
#include "common/transport/cluster_file.h"
#include "ps/run/console.h"
#include "tools/cli/job_watch.h"
#include "tools/cli/log_echo.h"
#include "tools/cli/post.h"
#include "tools/cli/scale_request.h"
#include "tools/cli/status_client.h"

namespace shoal {
namespace {

constexpr absl::Duration kPause = absl::Milliseconds(20);
// How long a process has to end, or to come back, by itself.
constexpr absl::Duration kGrace = absl::Seconds(2);

absl::Status About(std::string_view role, const absl::Status& status) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(role, " ", status.message()));
}

// It would do the same again.
absl::Status NeverJoined(const Child& script) {
  return {
      script.exit_status() == 2 ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kAborted,
      absl::StrCat(script.pid(), " never got into the job with shoal.join, and ", script.Ending())};
}

// Roster::Collectors knows our workers by these names.
std::string NameOf(std::string_view role, int index) { return absl::StrCat(role, "-", index); }

class Supervisor {
 public:
  Supervisor(const Config& config, const Resources& resources,
             std::vector<std::string> member_flags, std::vector<std::string> script,
             Post coordinator, StatusClient client)
      : config_(config),
        resources_(resources),
        member_flags_(std::move(member_flags)),
        script_(std::move(script)),
        coordinator_(std::move(coordinator)),
        watch_(config.output_dir, std::move(client)) {}

  absl::StatusOr<int> Run() {
    absl::Status failure;
    while (failure.ok() && StopSignal() == 0) {
      failure = Supervise();
      if (failure.ok() && !first().Running() && !first().killed()) break;
      Pause();
    }
    if (!coordinator_.started()) return failure.ok() ? absl::CancelledError("stopped") : failure;
    failure.Update(Stop());
    if (failure.ok() && !script_.empty() && first().exit_status() == 0) failure = AwaitScripts();
    Echo();
    RETURN_IF_ERROR(failure);
    return first().exit_status();
  }

 private:
  struct Sighting {
    absl::Duration at;  // When it was last a member, or else first looked for.
    bool was_member = false;
  };

  Child& first() { return coordinator_.child(); }

  // The clock counts pauses, so that being suspended uses up no time.
  void Pause() {
    absl::SleepFor(kPause);
    clock_ += kPause;
    Echo();
  }

  void Echo() {
    // Ctrl-C reaches the scripts too, whose tracebacks would bury the word on the checkpoint.
    if (StopSignal() != 0) return;
    std::string lines;
    for (auto& [name, echo] : echoes_) lines += echo.TakeLines();
    if (!lines.empty()) std::cout << LiveLineEraser() << lines << std::flush;
  }

  absl::Status Supervise() {
    RETURN_IF_ERROR(KeepCoordinator());
    RETURN_IF_ERROR(WatchCoordinator());
    if (!watch_.report() || watch_.report()->ending || !first().Running()) return absl::OkStatus();

    if (!std::exchange(staffed_, true)) {
      for (int i = 1; i < config_.cluster.servers; ++i) {
        servers_.push_back(MakePost("server", i, resources_.ServerFlags(i)));
      }
      TakeScaleRequest(config_.output_dir);  // One for an earlier run.
      Scale(static_cast<int>(config_.cluster.workers));
    }
    if (const std::optional<int> workers = TakeScaleRequest(config_.output_dir)) Scale(*workers);
    for (int index = 1; Post& server : servers_) {
      RETURN_IF_ERROR(About("server", server.Fill(watch_.furthest_step(), clock_)));
      ReplaceIfDropped(server.child(), NameOf("server", index++));
    }
    return KeepWorkers();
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
    if (!watch_.has_address()) {
      return absl::DeadlineExceededError(
          absl::StrCat("the first server has not written ", config_.output_dir,
                       "/cluster.json (cluster.server_timeout_s); is the disk full?"));
    }
    KillSilent(first());
    return absl::OkStatus();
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

  // Fails if the job would wait in vain for workers that were ours to provide.
  absl::Status KeepWorkers() {
    std::erase_if(workers_, [&](auto& entry) {
      Post& worker = entry.second;
      const bool ended = worker.started() && !worker.Running();
      const bool never_joined =
          ended && !script_.empty() && !watch_.anyone_joined() && !worker.child().killed();
      // Only a report from after its end can tell.
      if (never_joined &&
          watch_.reports() <
              reports_at_end_.try_emplace(worker.child().pid(), watch_.reports()).first->second +
                  2) {
        return false;
      }
      // One that was asked to leave stays away.
      if (ended && !never_joined && worker.child().exit_status() == 0) return true;
      const absl::Status filled =
          never_joined ? NeverJoined(worker.child()) : worker.Fill(watch_.furthest_step(), clock_);
      if (!filled.ok() && ++workers_given_up_ == workers_wanted_) workers_failure_ = filled;
      return !filled.ok();
    });
    std::erase_if(departing_, [](Child& child) { return !child.Running(); });
    return watch_.report()->has_workers ? absl::OkStatus()
                                        : About("no worker is left: worker", workers_failure_);
  }

  void Scale(int count) {
    workers_wanted_ = count;
    workers_given_up_ = 0;
    workers_failure_ = absl::OkStatus();
    while (std::ssize(workers_) > count) {
      Post leaver = std::move(workers_.extract(std::prev(workers_.end())).mapped());
      if (!leaver.Running()) continue;
      leaver.child().Signal(resources_.allocation() ? SIGUSR1 : SIGTERM);
      departing_.push_back(std::move(leaver.child()));
    }
    for (int index = 0; std::ssize(workers_) < count; ++index) {
      workers_.try_emplace(index, MakePost("worker", index, resources_.WorkerFlags(index, count)));
    }
  }

  Post MakePost(const std::string& role, int index, std::vector<std::string> command) {
    const std::string name = NameOf(role, index);
    command.insert(command.begin(), {ProgramPath("shoal-" + role), "--join=" + config_.output_dir,
                                     "--name=" + name});
    command.insert(command.end(), member_flags_.begin(), member_flags_.end());
    const std::optional<Allocation>& allocation = resources_.allocation();
    // Given by name, a key that the node cannot see is an error at once, and not a long wait.
    if (allocation && !watch_.key_file().empty()) {
      command.push_back("--key-file=" + watch_.key_file());
    }
    std::string log = absl::StrCat(config_.output_dir, "/logs/", name, ".log");
    if (role == "worker" && !script_.empty()) {
      command.emplace_back("--");
      command.insert(command.end(), script_.begin(), script_.end());
      echoes_.try_emplace(name, log, name);
    }
    if (allocation) command = allocation->Step(resources_.NodeOf(index), name, command);
    return {std::move(command), std::move(log)};
  }

  // Those that were in the job at its end go on after their loops.
  absl::Status AwaitScripts() {
    const absl::Duration deadline = clock_ + absl::Seconds(config_.cluster.wait_timeout_s);
    absl::Status failure;
    for (const ProcessEntry& member :
         ReadClusterFile(config_.output_dir).value_or(ClusterFile()).workers) {
      const auto ours = std::ranges::find(
          workers_, member.name, [](const auto& entry) { return NameOf("worker", entry.first); });
      if (ours == workers_.end() || !ours->second.started()) continue;
      Child& script = ours->second.child();
      while (script.Running() && StopSignal() == 0 && clock_ < deadline) Pause();
      if (StopSignal() != 0) return absl::CancelledError("stopped after the export");
      if (!script.Running() && script.exit_status() == 0) continue;
      failure.Update(absl::AbortedError(absl::StrCat(
          "the model is exported, but after its loop ", member.name, " ",
          script.Running() ? "did not end (cluster.wait_timeout_s)" : script.Ending())));
    }
    return failure;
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
      if (clock_ - began > timeout) {
        return absl::DeadlineExceededError(
            "the first server did not stop, and was killed (cluster.reconnect_timeout_s)");
      }
    }
    for (const absl::Duration ended = clock_; clock_ - ended < kGrace / 2; Pause()) {
      if (std::ranges::none_of(servers_, &Post::Running) &&
          std::ranges::none_of(workers_, [](auto& entry) { return entry.second.Running(); })) {
        break;
      }
    }
    if (!first().killed()) return absl::OkStatus();
    if (first().exit_status() == 128 + StopSignal()) {
      return absl::CancelledError("stopped before any new step");
    }
    return absl::AbortedError(absl::StrCat("the first server ", first().Ending(),
                                           "; steps since the last checkpoint are lost"));
  }

  absl::Duration server_timeout() const { return absl::Seconds(config_.cluster.server_timeout_s); }

  const Config& config_;
  const Resources& resources_;
  std::vector<std::string> member_flags_;
  std::vector<std::string> script_;
  std::map<std::string, LogEcho> echoes_;  // Of the scripts, by name.
  Post coordinator_;
  JobWatch watch_;
  bool staffed_ = false;
  absl::Duration clock_;
  pid_t last_killed_ = 0;
  std::vector<Post> servers_;
  std::map<pid_t, Sighting> sightings_;      // Of servers, since the coordinator started.
  std::map<int, Post> workers_;              // By the number of their log.
  std::map<pid_t, int64_t> reports_at_end_;  // JobWatch::reports, when a script was found ended.
  std::vector<Child> departing_;
  int workers_wanted_ = 0;
  int workers_given_up_ = 0;
  absl::Status workers_failure_;  // Once all of them have been given up.
};

}  // namespace

absl::StatusOr<int> SuperviseJob(const Config& config,
                                 const std::vector<std::string>& server_arguments,
                                 const std::vector<std::string>& member_flags,
                                 const std::vector<std::string>& script,
                                 const Resources& resources) {
  std::vector<std::string> command = resources.ServerFlags(0);
  command.insert(command.begin(), ProgramPath("shoal-server"));
  command.insert(command.end(), server_arguments.begin(), server_arguments.end());
  ASSIGN_OR_RETURN(StatusClient client, StatusClient::Create());
  return Supervisor(config, resources, member_flags, script, Post(std::move(command), ""),
                    std::move(client))
      .Run();
}

}  // namespace shoal
