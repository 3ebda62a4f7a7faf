#include "tools/cli/supervisor/server_pool.h"

#include <algorithm>
#include <csignal>
#include <iterator>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::cli {
namespace {

// How long a silent server has to come back by itself, beyond the job's own timeout.
constexpr absl::Duration kGrace = absl::Seconds(2);

absl::Status About(std::string_view subject, const absl::Status& status) {
  return {status.code(), absl::StrCat(subject, " ", status.message())};
}

}  // namespace

ServerPool::ServerPool(const Config& config, int leave_signal, JobView& job)
    : config_(config),
      leave_signal_(leave_signal),
      job_(job),
      wanted_(static_cast<int>(config.cluster.servers)) {
  for (int i = 0; i < wanted_; ++i) slots_.emplace(i, ProcessSpec{.index = i, .servers = wanted_});
}

absl::Status ServerPool::KeepFirst() {
  Slot& slot = slots_.at(0);
  if (slot.running()) return absl::OkStatus();
  if (slot.process() != nullptr && first().exit->start_error.ok()) {
    if (!first().exit->killed) return absl::OkStatus();
    job_.Log(absl::StrCat("the first server ", first().exit->description, "; starting it again"));
  }
  memberships_.clear();
  first_report_at_.reset();
  return About("the first server", slot.Fill(job_));
}

absl::Status ServerPool::WatchFirst() {
  const ClusterConfig& cluster = config_.cluster;
  if (job_.silence() <= absl::Seconds(cluster.server_timeout_s) + kGrace ||
      job_.coordinator.has_ended || !first().running()) {
    return absl::OkStatus();
  }
  if (job_.coordinator.has_address || job_.coordinator.suspended) {
    KillSilent(first());
    return absl::OkStatus();
  }
  // A server without an address cannot be asked, and may be waiting for room on the disk.
  const std::string awaited =
      absl::StrCat("the first server to write ", config_.output_dir, "/cluster.json");
  job_.Remind(awaited + "; is the disk full?");
  if (job_.silence() <= absl::Seconds(cluster.wait_timeout_s) + kGrace) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrCat("waited ", cluster.wait_timeout_s, " s for ",
                                                  awaited, " (cluster.wait_timeout_s)"));
}

absl::Status ServerPool::KeepOthers() {
  if (job_.report->wanted_shards && job_.report_is_fresh()) {
    wanted_ = *job_.report->wanted_shards;
    if (!first_report_at_) first_report_at_ = job_.now;
    // Guests take a moment to find a new first server, and must not be replaced meanwhile.
    if (job_.now - *first_report_at_ >= kGrace) AddWanted();
    DismissSurplusSpares();
  }
  ForgetUnwanted();
  for (auto& [index, slot] : slots_) {
    if (index == 0) continue;
    RETURN_IF_ERROR(About("server", slot.Fill(job_)));
    if (job_.report_is_fresh()) KillIfDropped(*slot.process());
  }
  return absl::OkStatus();
}

bool ServerPool::AnyRunning() const {
  return std::ranges::any_of(slots_, [](const auto& entry) { return entry.second.running(); });
}

// The report may still list a server of ours that has ended.
int ServerPool::Guests() const {
  std::set<std::string> own;
  for (const Process& process : job_.processes) {
    if (process.spec.is_worker) continue;
    if (job_.report->servers.contains(process.spec.name())) own.insert(process.spec.name());
  }
  return job_.report->server_count - static_cast<int>(own.size());
}

void ServerPool::ForgetUnwanted() {
  for (auto entry = std::next(slots_.begin()); entry != slots_.end();) {
    const Process* server = entry->second.process();
    const bool has_ended = server != nullptr && !server->running();
    // A guest may be a spare, so it takes the place only of a server that has been let go.
    const int guests = has_ended && server->exit->status == 0 ? Guests() : 0;
    const bool unwanted = has_ended && std::ssize(slots_) + guests > wanted_;
    entry = unwanted ? slots_.erase(entry) : std::next(entry);
  }
}

void ServerPool::AddWanted() {
  if (std::ssize(slots_) >= wanted_) return;
  const int own = wanted_ - Guests();
  for (int index = 1; std::ssize(slots_) < own; ++index) {
    slots_.try_emplace(index, ProcessSpec{.index = index, .servers = own});
  }
}

// The coordinator keeps a spare for ever, also one that was started for a request since withdrawn.
void ServerPool::DismissSurplusSpares() {
  int64_t staying = std::ssize(slots_);
  for (const auto& [index, slot] : slots_ | std::views::reverse) {
    if (staying <= wanted_ || index == 0) return;
    const Process* server = slot.process();
    if (server == nullptr || !job_.report->spares.contains(server->spec.name())) continue;
    if (dismissed_.insert(server->id).second) job_.Signal(*server, leave_signal_);
    --staying;
  }
}

// A frozen server does not end by itself, and the job cannot go on until it has been replaced.
void ServerPool::KillIfDropped(const Process& server) {
  Membership& member = memberships_.try_emplace(server.id, job_.now).first->second;
  if (job_.report->servers.contains(server.spec.name())) member = {job_.now, true};
  // A server takes time to join, and one that has been released to exit.
  const bool is_on_its_way = !member.was_member || std::ssize(slots_) > wanted_;
  const double seconds = is_on_its_way ? config_.cluster.server_timeout_s : 0;
  if (job_.now - member.seen_at > kGrace + absl::Seconds(seconds)) KillSilent(server);
}

void ServerPool::KillSilent(const Process& server) {
  if (!server.running() || !killed_.insert(server.id).second) return;
  job_.Log(absl::StrCat("killing server ", server.pid,
                        ", which has fallen silent (cluster.server_timeout_s)"));
  job_.Signal(server, SIGKILL);
}

}  // namespace shoal::cli
