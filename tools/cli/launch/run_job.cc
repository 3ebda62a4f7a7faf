#include "tools/cli/launch/run_job.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/time/clock.h"
#include "common/base/process/memory_file.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/protocol/limits.h"
#include "ps/resolved_config.h"
#include "ps/run/console.h"
#include "tools/cli/launch/log_echo.h"
#include "tools/cli/launch/orphans.h"
#include "tools/cli/launch/output_relay.h"
#include "tools/cli/launch/scale_request.h"
#include "tools/cli/launch/status_client.h"
#include "tools/cli/supervisor/supervisor.h"

namespace shoal::cli {
namespace {

constexpr absl::Duration kStepInterval = absl::Milliseconds(20);
constexpr absl::Duration kAskInterval = absl::Milliseconds(250);
constexpr absl::Duration kReapInterval = absl::Seconds(1);
// After this long without output, a traceback is taken to be whole.
constexpr absl::Duration kTracebackTime = absl::Seconds(2);

std::optional<JobReport> ParseReport(const std::string& json) {
  try {
    const nlohmann::json status = nlohmann::json::parse(json);
    JobReport report{.ending = status.at("phase") == "ending",
                     .step = status.at("step").get<int64_t>(),
                     .anyone_joined = status.at("worker_joins").get<int64_t>() > 0,
                     .has_workers = !status.at("workers").empty(),
                     .last_worker_was_lost = status.value("last_worker_was_lost", false)};
    for (const nlohmann::json& worker : status.at("workers")) {
      if (!worker.at("name").is_string()) continue;
      const auto name = worker.at("name").get<std::string>();
      report.worker_silences[name] = absl::Seconds(worker.at("silent_seconds").get<double>());
      if (!worker.at("shard").is_null()) report.shard_holders.insert(name);
    }
    const bool shards_are_settled =
        status.at("phase") == "training" && !status.value("resizing", false);
    for (const nlohmann::json& server : status.at("servers")) {
      ++report.server_count;
      if (!server.at("name").is_string()) continue;
      const auto name = server.at("name").get<std::string>();
      report.servers.insert(name);
      if (shards_are_settled && server.at("shard").is_null()) report.spares.insert(name);
    }
    if (const int wanted = status.value("wanted_shards", 0); wanted > 0) {
      report.wanted_shards = std::min(wanted, kMaxServers);
    }
    return report;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

// Gets the supervisor its news of the coordinator. The address comes from the run's folder, but the
// reports are asked for, so that a full disk cannot make a healthy process look dead.
class JobWatch {
 public:
  JobWatch(std::string run_dir, StatusClient client)
      : run_dir_(std::move(run_dir)), client_(std::move(client)) {}

  // Turns to a new first server.
  void Follow(pid_t first_server) {
    first_server_ = first_server;
    location_.reset();
    has_ended_ = false;
  }

  // Never waits. `now` is any clock.
  CoordinatorNews Poll(absl::Duration now) {
    if (!location_) Locate();
    std::optional<std::string> answer;
    if (now - asked_at_ >= kAskInterval) {
      asked_at_ = now;
      if (location_) answer = client_.Ask(*location_, absl::ZeroDuration());
      has_ended_ =
          !answer && ReadOwnClusterFile().value_or(ClusterFile()).state != JobState::kRunning;
    }
    return {.has_address = location_.has_value(),
            .has_ended = has_ended_,
            .answered = answer.has_value(),
            .report = answer ? ParseReport(*answer) : std::nullopt};
  }

  // The job's key, once the first server has an address. Empty if the job has none.
  const std::string& key_file() const { return key_file_; }
  // The names of the workers in cluster.json.
  std::vector<std::string> ListedWorkers() const {
    const ClusterFile cluster = ReadClusterFile(run_dir_).value_or(ClusterFile());
    std::vector<std::string> names;
    names.reserve(cluster.workers.size());
    for (const ProcessEntry& worker : cluster.workers) names.push_back(worker.name);
    return names;
  }

 private:
  // The folder may hold the file of an earlier run, or of a running one that will keep ours out.
  std::optional<ClusterFile> ReadOwnClusterFile() const {
    std::optional<ClusterFile> cluster = ReadClusterFile(run_dir_);
    const bool own =
        cluster && !cluster->servers.empty() && cluster->servers[0].pid == first_server_;
    return own ? cluster : std::nullopt;
  }

  void Locate() {
    const std::optional<ClusterFile> cluster = ReadOwnClusterFile();
    if (!cluster || cluster->state != JobState::kRunning) return;
    const absl::StatusOr<JoinTarget> folder = JoinTarget::Parse(run_dir_);
    JoinTarget::Location location = folder.ok() ? folder->Locate() : JoinTarget::Location();
    if (location.addresses.empty() || !location.key.ok()) return;
    // The last address is this machine's own, whatever the first server advertises.
    location.addresses = {location.addresses.back()};
    location_ = std::move(location);
    if (!cluster->key_file.empty()) key_file_ = std::filesystem::path(run_dir_) / cluster->key_file;
  }

  std::string run_dir_;
  StatusClient client_;
  pid_t first_server_ = 0;
  std::optional<JoinTarget::Location> location_;
  std::string key_file_;
  absl::Duration asked_at_;
  bool has_ended_ = false;
};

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
                          {.are_scripts = has_scripts,
                           .leave_signal = commands_.resources.allocation() ? SIGUSR1 : SIGTERM,
                           .has_owner = commands_.owner != nullptr});
    const bool can_start_workers = has_scripts || commands_.owner == nullptr;
    // The clock counts steps, so that being suspended uses up no time.
    for (;; now_ += kStepInterval) {
      const Events events = Observe(can_start_workers && supervisor.can_scale());
      for (const Action& action : supervisor.Step(events)) {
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
    if (JobOwner* owner = commands_.owner) {
      if (events.coordinator.has_address) owner->AnnounceRunning();
      events.owner_has_left = owner->HasLeft();
    }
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
    if (!lines.empty() && StopSignal() == 0) {
      std::cout << ps::LiveLineEraser() << lines << std::flush;
    }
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
