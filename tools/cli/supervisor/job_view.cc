#include "tools/cli/supervisor/job_view.h"

#include <algorithm>

namespace shoal::cli {

void JobView::Apply(const Events& events) {
  now = events.now;
  for (const auto& [id, pid] : events.pids) processes.at(id).pid = pid;
  for (const auto& [id, exit] : events.exits) processes.at(id).exit = exit;
  if (events.coordinator.has_address && !coordinator.has_address) {
    answered_at = now;
    report = JobReport();
  }
  coordinator = events.coordinator;
  if (!coordinator.answered) return;
  answered_at = now;
  report = coordinator.report;
  if (!report) return;
  ++reports;
  furthest_step = std::max(furthest_step, report->step);
  anyone_joined = anyone_joined || report->anyone_joined;
}

const Process& JobView::Start(const ProcessSpec& spec) {
  if (spec.is_first_server()) {
    coordinator = {};
    answered_at = now;
    report.reset();
  }
  const auto id = static_cast<ProcessId>(processes.size());
  actions.emplace_back(StartProcess{id, spec});
  return processes.emplace_back(Process{id, spec});
}

void JobView::Signal(const Process& process, int number) {
  if (process.running()) actions.emplace_back(SendSignal{process.id, number});
}

void JobView::Remind(const std::string& what) {
  if (now < next_reminder_at) return;
  next_reminder_at = now + absl::Minutes(5);
  Log("waiting for " + what);
}

}  // namespace shoal::cli
