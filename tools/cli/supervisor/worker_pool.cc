#include "tools/cli/supervisor/worker_pool.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal::cli {
namespace {

// How long a silent worker has to come back, unless cluster.stuck_timeout_s is set.
constexpr double kDefaultSilenceSeconds = 60;
// The first report after an event may have been under way already.
constexpr int kReportsToLearn = 2;

// A script that never joined is not restarted, because it would end in the same way again.
absl::Status NeverJoined(const Process& script) {
  return {
      script.exit->status == 2 ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kAborted,
      absl::StrCat(script.pid, " never got into the job with shoal.join, and ",
                   script.exit->description)};
}

}  // namespace

void WorkerPool::Scale(int count) {
  const int first = settings_.has_owner ? 1 : 0;
  if (count < first) job_.Log("the script that started this job stays, as its only worker");
  wanted_ = std::max(count - first, 0);
  given_up_ = 0;
  failure_ = absl::OkStatus();
  reports_at_script_exit_.reset();
  while (std::ssize(workers_) > wanted_) {
    const auto chosen = std::ranges::max_element(workers_, {}, [this](const auto& entry) {
      return std::pair(!HoldsShard(entry.second), entry.first);
    });
    const Worker worker = workers_.extract(chosen).mapped();
    const Process* leaver = worker.slot.process();
    if (leaver == nullptr) continue;
    job_.Signal(*leaver, settings_.leave_signal);
    leavers_.push_back(leaver);
    if (HoldsShard(worker)) {
      leaving_holders_[leaver->id] = job_.now + absl::Seconds(cluster_.reconnect_timeout_s);
    }
  }
  for (int index = first; std::ssize(workers_) < wanted_; ++index) {
    workers_.try_emplace(index, Slot({.is_worker = true, .index = index, .workers = count}));
  }
}

bool WorkerPool::ScaleAwaitsReport(int count, int64_t reports_at_request) const {
  return 0 < count && count < std::ssize(workers_) &&
         job_.reports < reports_at_request + kReportsToLearn;
}

absl::Status WorkerPool::Keep() {
  for (auto entry = workers_.begin(); entry != workers_.end();) {
    entry = KeepOne(entry->second) ? std::next(entry) : workers_.erase(entry);
  }
  for (const Process* leaver : leavers_) {
    if (!leaver->running()) KillOrphansUnlessDone(*leaver);
  }
  std::erase_if(leavers_, [](const Process* leaver) { return !leaver->running(); });
  if (job_.report->has_workers || settings_.has_owner) return absl::OkStatus();
  if (!failure_.ok()) {
    return {failure_.code(), absl::StrCat("no worker is left: worker ", failure_.message())};
  }
  // The coordinator ends the job of a script that leaves its loop, but is not told of os._exit.
  if (workers_.empty() && reports_at_script_exit_ && job_.report->last_worker_was_lost &&
      job_.reports >= *reports_at_script_exit_ + kReportsToLearn) {
    return absl::AbortedError(
        "the script exited with status 0 inside its loop; to end early, call job.stop() and let "
        "the loop end by itself");
  }
  return absl::OkStatus();
}

bool WorkerPool::HoldsShard(const Worker& worker) const {
  return worker.slot.running() &&
         job_.report->shard_holders.contains(worker.slot.process()->spec.name());
}

bool WorkerPool::HolderIsLeaving() const {
  return std::ranges::any_of(leaving_holders_, [this](const auto& holder) {
    return job_.processes[holder.first].running() && job_.now < holder.second;
  });
}

bool WorkerPool::KeepOne(Worker& worker) {
  // The job is to begin from its owner's weights.
  if (settings_.has_owner && !job_.anyone_joined) return true;
  if (worker.slot.process() == nullptr && HolderIsLeaving()) return true;
  if (worker.slot.running()) {
    if (job_.report_is_fresh()) KillIfFrozen(worker);
    return true;
  }
  absl::Status filled;
  const Process* ended = worker.slot.process();
  if (ended != nullptr && ended->exit->start_error.ok()) {
    if (!worker.reports_at_end) {
      worker.reports_at_end = job_.reports;
      KillOrphansUnlessDone(*ended);
    }
    if (settings_.are_scripts && !job_.anyone_joined && !ended->exit->killed) {
      if (job_.reports < *worker.reports_at_end + kReportsToLearn) return true;
      filled = NeverJoined(*ended);
    } else if (ended->exit->status == 0) {
      // A worker that was asked to leave stays away.
      if (settings_.are_scripts) reports_at_script_exit_ = job_.reports;
      return false;
    }
  }
  if (filled.ok()) filled = worker.slot.Fill(job_);
  if (worker.slot.running()) worker = {worker.slot};
  if (!filled.ok() && settings_.has_owner) {
    job_.Log(absl::StrCat("going on without worker ", filled.message()));
  }
  if (!filled.ok() && ++given_up_ == wanted_) failure_ = filled;
  return filled.ok();
}

// The coordinator drops a frozen worker, but cannot end it. A worker that has left the job while it
// was still heard from is busy with something else, and is left alone.
void WorkerPool::KillIfFrozen(Worker& worker) {
  const std::string name = worker.slot.process()->spec.name();
  const auto& silences = job_.report->worker_silences;
  if (const auto member = silences.find(name); member != silences.end()) {
    const bool silent = member->second > absl::Seconds(cluster_.worker_timeout_s) / 2;
    worker.fell_silent_at = silent ? std::optional(job_.now) : std::nullopt;
    return;
  }
  const double seconds = cluster_.stuck_timeout_s.value_or(kDefaultSilenceSeconds);
  if (job_.now - worker.fell_silent_at.value_or(job_.now) <= absl::Seconds(seconds)) return;
  worker.fell_silent_at.reset();
  job_.Log(absl::StrCat("killing ", name, ", which fell silent and has not come back within ",
                        seconds, " s (cluster.stuck_timeout_s)"));
  job_.Signal(*worker.slot.process(), SIGKILL);
}

void WorkerPool::KillOrphansUnlessDone(const Process& ended) {
  if (settings_.are_scripts && ended.exit->status != 0) {
    job_.actions.emplace_back(KillOrphans{ended.spec.name()});
  }
}

const Process* WorkerPool::Find(const std::string& name) const {
  for (const auto& [index, worker] : workers_) {
    const Process* process = worker.slot.process();
    if (process != nullptr && process->spec.name() == name) return process;
  }
  return nullptr;
}

bool WorkerPool::AnyRunning() const {
  return std::ranges::any_of(workers_, [](auto& entry) { return entry.second.slot.running(); });
}

std::set<std::string> WorkerPool::UnfinishedScripts() const {
  std::vector<const Process*> all = leavers_;
  for (const auto& [index, worker] : workers_) all.push_back(worker.slot.process());
  std::set<std::string> names;
  for (const Process* process : all) {
    if (!settings_.are_scripts || process == nullptr) continue;
    if (process->running() || process->exit->status != 0) names.insert(process->spec.name());
  }
  return names;
}

}  // namespace shoal::cli
