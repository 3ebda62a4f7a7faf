#include "tools/cli/supervisor/test_support.h"

#include <gtest/gtest.h>

namespace shoal::cli {

using absl::Seconds;

Config MakeConfig(int servers, int workers, int replicas) {
  Config config;
  config.cluster.servers = servers;
  config.cluster.workers = workers;
  config.cluster.replicas = replicas;
  config.cluster.worker_timeout_s = 2;
  config.cluster.server_timeout_s = 3;
  config.cluster.stuck_timeout_s = 4;
  config.cluster.reconnect_timeout_s = 10;
  config.cluster.wait_timeout_s = 40;
  return config;
}

void FakeJob::Run(absl::Duration time) {
  for (const absl::Duration end = now_ + time; now_ < end && !done(); now_ += kTick) {
    events.now = now_;
    events.coordinator = News();
    const std::vector<Action> actions = supervisor_.Step(events);
    events = {.stop_signal = events.stop_signal,
              .stop_signal_count = events.stop_signal_count,
              .owner_has_left = events.owner_has_left};
    for (const Action& action : actions) std::visit([&](const auto& a) { Do(a); }, action);
  }
}

ProcessId FakeJob::Find(const std::string& name) const {
  for (auto id = static_cast<int>(processes.size()) - 1; id >= 0; --id) {
    if (processes[id].running && processes[id].spec.name() == name) return id;
  }
  return -1;
}

void FakeJob::End(ProcessId id, int status) {
  processes.at(id).running = false;
  events.exits[id] = {status, status > 128, absl::StrCat("ended with ", status)};
}

void FakeJob::Freeze(ProcessId id) {
  if (!processes.at(id).frozen_at) processes[id].frozen_at = now_;
}

void FakeJob::Interrupt() {
  events.stop_signal = SIGINT;
  ++events.stop_signal_count;
}

int FakeJob::Starts(const std::string& name) const {
  return std::ranges::count(processes, name, [](auto& process) { return process.spec.name(); });
}

CoordinatorNews FakeJob::News() {
  const ProcessId first = Find("server-0");
  if (first < 0) return {};
  CoordinatorNews news = {gives_address, processes[first].frozen_at.has_value(), has_ended};
  if (!gives_address || news.suspended) return news;
  news.answered = true;
  if (trains) ++report.step;
  news.report = report;
  for (const FakeProcess& process : processes) {
    const absl::Duration silence = now_ - process.frozen_at.value_or(now_);
    if (!process.running || silence > Seconds(config_.cluster.worker_timeout_s)) continue;
    if (process.spec.is_worker) {
      news.report->worker_silences[process.spec.name()] = silence;
      news.report->has_workers = true;
    } else {
      news.report->servers.insert(process.spec.name());
      ++news.report->server_count;
    }
  }
  return news;
}

void FakeJob::Do(const StartProcess& start) {
  EXPECT_EQ(start.id, std::ssize(processes));
  const ProcessId twin = Find(start.spec.name());
  EXPECT_TRUE(twin < 0 || processes[twin].leaving) << start.spec.name() << " runs twice";
  EXPECT_TRUE(events.stop_signal == 0 || start.spec.is_first_server());
  processes.push_back({start.spec, /*running=*/start.spec.name() != unstartable});
  if (processes.back().running) {
    events.pids[start.id] = 1000 + start.id;
  } else {
    events.exits[start.id].start_error = absl::UnavailableError("cannot run");
  }
}

void FakeJob::Do(const SendSignal& signal) {
  FakeProcess& process = processes.at(signal.id);
  if (!process.running) {
    EXPECT_TRUE(events.exits.contains(signal.id)) << "its end was known";
    return;
  }
  process.signals.push_back(signal.number);
  if (signal.number == SIGKILL) {
    EXPECT_TRUE(process.frozen_at) << process.spec.name() << " is healthy";
    End(signal.id, 128 + SIGKILL);
    return;
  }
  process.leaving = true;
  if (!obeys_signals || process.frozen_at) return;
  End(signal.id, process.spec.is_first_server() ? 128 + signal.number : 0);
  events.exits[signal.id].killed = false;
}

void FakeJob::Do(const KillAll& /*all*/) {
  for (FakeProcess& process : processes) process.running = false;
}

}  // namespace shoal::cli
