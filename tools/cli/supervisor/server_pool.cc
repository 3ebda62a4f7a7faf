#include "tools/cli/supervisor/server_pool.h"

#include <algorithm>
#include <csignal>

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

ServerPool::ServerPool(const Config& config, JobView& job) : config_(config), job_(job) {
  for (int i = 0; i < config.cluster.servers; ++i) slots_.emplace_back(ProcessSpec{.index = i});
}

absl::Status ServerPool::KeepFirst() {
  if (slots_[0].running()) return absl::OkStatus();
  if (slots_[0].process() != nullptr && first().exit->start_error.ok()) {
    if (!first().exit->killed) return absl::OkStatus();
    job_.Log(absl::StrCat("the first server ", first().exit->description, "; starting it again"));
  }
  memberships_.clear();
  return About("the first server", slots_[0].Fill(job_));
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
  for (size_t index = 1; index < slots_.size(); ++index) {
    RETURN_IF_ERROR(About("server", slots_[index].Fill(job_)));
    if (job_.report_is_fresh()) KillIfDropped(*slots_[index].process());
  }
  return absl::OkStatus();
}

bool ServerPool::AnyRunning() const { return std::ranges::any_of(slots_, &Slot::running); }

// A frozen server does not end by itself, and the job cannot go on until it has been replaced.
void ServerPool::KillIfDropped(const Process& server) {
  Membership& member = memberships_.try_emplace(server.id, job_.now).first->second;
  if (job_.report->servers.contains(server.spec.name())) member = {job_.now, true};
  const double seconds_to_join = member.was_member ? 0 : config_.cluster.server_timeout_s;
  if (job_.now - member.seen_at > kGrace + absl::Seconds(seconds_to_join)) KillSilent(server);
}

void ServerPool::KillSilent(const Process& server) {
  if (!server.running() || !killed_.insert(server.id).second) return;
  job_.Log(absl::StrCat("killing server ", server.pid,
                        ", which has fallen silent (cluster.server_timeout_s)"));
  job_.Signal(server, SIGKILL);
}

}  // namespace shoal::cli
