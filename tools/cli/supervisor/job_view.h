#ifndef TOOLS_CLI_SUPERVISOR_JOB_VIEW_H_
#define TOOLS_CLI_SUPERVISOR_JOB_VIEW_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "tools/cli/supervisor/events.h"

namespace shoal::cli {

struct Process {
  ProcessId id = 0;
  ProcessSpec spec;
  int pid = 0;  // Known from the step after the start.
  std::optional<ProcessExit> exit;

  bool running() const { return !exit; }
};

// What the events so far say about a job, and the actions of the present step. The parts of the
// supervisor share one.
struct JobView {
  void Apply(const Events& events);

  // The reference stays valid for as long as the view.
  const Process& Start(const ProcessSpec& spec);
  // Does nothing to a process that has ended.
  void Signal(const Process& process, int number);
  void Log(std::string text) { actions.emplace_back(LogMessage{std::move(text)}); }
  // Logs "waiting for" and `what`, unless there has been a reminder in the last few minutes.
  void Remind(const std::string& what);

  // The time since the first server started, gave its address or last answered.
  absl::Duration silence() const { return now - answered_at; }
  bool report_is_fresh() const { return silence() <= absl::Seconds(1); }

  absl::Duration now;
  std::deque<Process> processes;  // By id.
  std::vector<Action> actions;
  absl::Duration next_reminder_at;

  // These fields describe the present first server. Its report is empty until it answers.
  CoordinatorNews coordinator;
  absl::Duration answered_at;
  std::optional<JobReport> report;

  // These fields outlast a first server.
  int64_t reports = 0;
  int64_t furthest_step = 0;  // A replay does not change it.
  bool anyone_joined = false;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SUPERVISOR_JOB_VIEW_H_
