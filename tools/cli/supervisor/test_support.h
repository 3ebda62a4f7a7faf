#ifndef TOOLS_CLI_SUPERVISOR_TEST_SUPPORT_H_
#define TOOLS_CLI_SUPERVISOR_TEST_SUPPORT_H_

#include <algorithm>
#include <csignal>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/cli/supervisor/supervisor.h"

namespace shoal::cli {

inline constexpr absl::Duration kTick = absl::Milliseconds(250);

// The job has timeouts of a few seconds.
Config MakeConfig(int servers, int workers, int replicas = 1);

// Stands in for the operating system and the coordinator, and checks every action that it is given.
class FakeJob {
 public:
  struct FakeProcess {
    ProcessSpec spec;
    bool running = true;
    bool leaving = false;
    std::optional<absl::Duration> frozen_at;
    std::vector<int> signals;
  };

  explicit FakeJob(Config config, bool scripts = false, bool has_owner = false)
      : config_(std::move(config)), supervisor_(config_, {scripts, SIGTERM, has_owner}) {}

  void Run(absl::Duration time);

  // The newest running process of that name, or -1.
  ProcessId Find(const std::string& name) const;
  // A status above 128 stands for a signal.
  void End(ProcessId id, int status);
  void End(const std::string& name, int status) { End(Find(name), status); }
  void Freeze(ProcessId id);
  void Interrupt();

  int Starts(const std::string& name) const;
  int Running() const { return std::ranges::count(processes, true, &FakeProcess::running); }
  bool can_scale() const { return supervisor_.can_scale(); }
  bool done() const { return supervisor_.outcome().has_value(); }
  absl::StatusOr<int> outcome() const { return supervisor_.outcome().value(); }
  std::string failure() const { return outcome().status().ToString(); }

  Events events;
  // The servers that run are added to `servers` and `server_count`.
  JobReport report = {.anyone_joined = true};
  bool trains = true;
  bool gives_address = true;
  bool has_ended = false;
  bool obeys_signals = true;
  std::string unstartable;
  std::vector<FakeProcess> processes;
  std::vector<std::string> logs;
  std::vector<std::string> orphans_killed;

 private:
  CoordinatorNews News();

  void Do(const StartProcess& start);
  void Do(const SendSignal& signal);
  void Do(const KillAll& all);
  void Do(const KillOrphans& orphans) { orphans_killed.push_back(orphans.worker); }
  void Do(const DropScaleRequest& /*drop*/) {}
  void Do(const LogMessage& message) { logs.push_back(message.text); }

  Config config_;
  Supervisor supervisor_;
  absl::Duration now_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SUPERVISOR_TEST_SUPPORT_H_
