#include "tools/cli/launch/worker_pool.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "tools/cli/launch/orphans.h"

namespace shoal::cli {
namespace {

// How long a silent worker has to come back, unless cluster.stuck_timeout_s is set.
constexpr double kDefaultThawSeconds = 60;
// After this long without output, a traceback is taken to be whole.
constexpr absl::Duration kTracebackTime = absl::Seconds(2);
// The first report after an event may have been under way already.
constexpr int kReportsToLearn = 2;

// Such a script is not restarted, because it would end in the same way again.
absl::Status NeverJoined(const Child& script) {
  return {
      script.exit_status() == 2 ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kAborted,
      absl::StrCat(script.pid(), " never got into the job with shoal.join, and ", script.Ending())};
}

}  // namespace

absl::Status WorkerPool::Scale(int count) {
  wanted_ = count;
  given_up_ = 0;
  failure_ = absl::OkStatus();
  reports_at_script_exit_.reset();
  while (std::ssize(workers_) > count) {
    auto last = workers_.extract(std::prev(workers_.end()));
    Post& post = last.mapped().post;
    if (!post.started()) continue;
    post.child().Signal(commands_.resources.allocation() ? SIGUSR1 : SIGTERM);
    leavers_.push_back({MemberName("worker", last.key()), std::move(post.child())});
  }
  for (int index = 0; std::ssize(workers_) < count; ++index) {
    int output = -1;
    if (!commands_.script.empty()) {
      const std::string name = MemberName("worker", index);
      if (!outputs_.contains(name)) {
        ASSIGN_OR_RETURN(std::unique_ptr<OutputRelay> relay,
                         OutputRelay::Create(commands_.LogPath(name)));
        outputs_[name].relay = std::move(relay);
      }
      output = outputs_[name].relay->descriptor();
    }
    workers_.try_emplace(index, Worker{commands_.Worker(index, count, watch_.key_file(), output)});
  }
  return absl::OkStatus();
}

absl::Status WorkerPool::Keep(absl::Duration now) {
  for (auto entry = workers_.begin(); entry != workers_.end();) {
    const bool stays = KeepOne(MemberName("worker", entry->first), entry->second, now);
    entry = stays ? std::next(entry) : workers_.erase(entry);
  }
  for (auto leaver = leavers_.begin(); leaver != leavers_.end();) {
    const bool running = leaver->child.Running();
    if (!running) KillOrphansUnlessDone(leaver->name, leaver->child);
    leaver = running ? std::next(leaver) : leavers_.erase(leaver);
  }
  if (watch_.report()->has_workers) return absl::OkStatus();
  if (!failure_.ok()) {
    return {failure_.code(), absl::StrCat("no worker is left: worker ", failure_.message())};
  }
  // The coordinator ends the job of a script that leaves its loop, but is not told of os._exit.
  if (workers_.empty() && reports_at_script_exit_ && watch_.report()->last_worker_was_lost &&
      watch_.reports() >= *reports_at_script_exit_ + kReportsToLearn) {
    return absl::AbortedError(
        "the script exited with status 0 inside its loop; to end early, call job.stop() and let "
        "the loop end by itself");
  }
  return absl::OkStatus();
}

bool WorkerPool::KeepOne(const std::string& name, Worker& worker, absl::Duration now) {
  Post& post = worker.post;
  if (post.Running()) {
    KillIfFrozen(name, worker, now);
    return true;
  }
  absl::Status filled;
  if (post.started()) {
    const Child& ended = post.child();
    if (!worker.reports_at_end) {
      worker.reports_at_end = watch_.reports();
      KillOrphansUnlessDone(name, ended);
    }
    if (!commands_.script.empty() && !watch_.anyone_joined() && !ended.killed()) {
      if (watch_.reports() < *worker.reports_at_end + kReportsToLearn) return true;
      filled = NeverJoined(ended);
    } else if (ended.exit_status() == 0) {
      // A worker that was asked to leave stays away.
      if (!commands_.script.empty()) reports_at_script_exit_ = watch_.reports();
      return false;
    }
  }
  const pid_t earlier = post.pid();
  if (filled.ok()) filled = post.Fill(watch_.furthest_step(), now);
  if (post.pid() != earlier) {
    worker.reports_at_end.reset();
    worker.fell_silent_at.reset();
  }
  if (!filled.ok() && ++given_up_ == wanted_) failure_ = filled;
  return filled.ok();
}

// The coordinator drops a frozen worker, but cannot end it. A worker that has left the job while it
// was still heard from is busy with something else, and is left alone.
void WorkerPool::KillIfFrozen(const std::string& name, Worker& worker, absl::Duration now) {
  if (watch_.Silence(now) > absl::Seconds(1)) return;  // The report is too old to judge by.
  const ClusterConfig& cluster = commands_.config.cluster;
  const auto& silences = watch_.report()->worker_silences;
  if (const auto member = silences.find(name); member != silences.end()) {
    const bool silent = member->second > absl::Seconds(cluster.worker_timeout_s) / 2;
    worker.fell_silent_at = silent ? std::optional(now) : std::nullopt;
    return;
  }
  const double seconds = cluster.stuck_timeout_s.value_or(kDefaultThawSeconds);
  if (now - worker.fell_silent_at.value_or(now) <= absl::Seconds(seconds)) return;
  worker.fell_silent_at.reset();
  Log(absl::StrCat("killing ", name, ", which fell silent and has not come back within ", seconds,
                   " s (cluster.stuck_timeout_s)"));
  worker.post.child().Signal(SIGKILL);
}

void WorkerPool::KillOrphansUnlessDone(const std::string& name, const Child& ended) const {
  if (!commands_.script.empty() && ended.exit_status() != 0) KillOrphansOf(name, pids());
}

std::string WorkerPool::TakeOutput(absl::Duration now, bool all) {
  std::string lines;
  for (auto& [name, output] : outputs_) {
    const std::string bytes = output.relay->Take();
    if (!bytes.empty()) output.last_at = now;
    lines += echo_.Add(name, bytes);
    if (all || now - output.last_at > kTracebackTime) lines += echo_.Flush(name);
  }
  return lines;
}

Child* WorkerPool::Find(const std::string& name) {
  for (auto& [index, worker] : workers_) {
    if (worker.post.started() && MemberName("worker", index) == name) return &worker.post.child();
  }
  return nullptr;
}

bool WorkerPool::AnyRunning() {
  return std::ranges::any_of(workers_, [](auto& entry) { return entry.second.post.Running(); });
}

std::set<pid_t> WorkerPool::pids() const {
  std::set<pid_t> pids;
  for (const auto& [index, worker] : workers_) pids.insert(worker.post.pid());
  for (const Leaver& leaver : leavers_) pids.insert(leaver.child.pid());
  return pids;
}

void WorkerPool::KillAll() {
  std::set<std::string> unfinished;
  const auto end = [&unfinished](const std::string& name, Child& child) {
    if (child.Running() || child.exit_status() != 0) unfinished.insert(name);
    child.Signal(SIGKILL);
  };
  for (auto& [index, worker] : workers_) {
    if (worker.post.started()) end(MemberName("worker", index), worker.post.child());
  }
  for (Leaver& leaver : leavers_) end(leaver.name, leaver.child);
  workers_.clear();
  leavers_.clear();
  if (commands_.script.empty()) return;
  for (const std::string& name : unfinished) KillOrphansOf(name, {});
}

}  // namespace shoal::cli
