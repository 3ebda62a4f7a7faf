#include "tools/cli/launch/job_watch.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/protocol/transport/cluster_file.h"

namespace shoal::cli {
namespace {

constexpr absl::Duration kAskInterval = absl::Milliseconds(250);

// The folder may hold the file of an earlier run, or of a running one that will keep ours out.
std::optional<ClusterFile> ClusterOf(const std::string& run_dir, pid_t coordinator) {
  std::optional<ClusterFile> cluster = ReadClusterFile(run_dir);
  const bool own = cluster && !cluster->servers.empty() && cluster->servers[0].pid == coordinator;
  return own ? cluster : std::nullopt;
}

}  // namespace

void JobWatch::Update(pid_t coordinator, absl::Duration now) {
  if (std::exchange(coordinator_, coordinator) != coordinator) {
    sighting_.reset();
    report_.reset();
    answered_at_ = now;
  }
  if (!sighting_) {
    const std::optional<ClusterFile> cluster = ClusterOf(run_dir_, coordinator_);
    if (!cluster || cluster->state != JobState::kRunning) return;
    const absl::StatusOr<JoinTarget> folder = JoinTarget::Parse(run_dir_);
    JoinTarget::Location sighting = folder.ok() ? folder->Locate() : JoinTarget::Location();
    if (sighting.addresses.empty() || !sighting.key.ok()) return;
    // The last is this machine's own, whatever it advertises.
    sighting.addresses = {sighting.addresses.back()};
    sighting_ = std::move(sighting);
    if (!cluster->key_file.empty()) key_file_ = std::filesystem::path(run_dir_) / cluster->key_file;
    report_ = Report();
    answered_at_ = now;
  }
  if (now - asked_at_ < kAskInterval) return;
  asked_at_ = now;
  if (const std::optional<std::string> answer = client_.Ask(*sighting_, absl::ZeroDuration())) {
    answered_at_ = now;
    Read(*answer);
  }
}

void JobWatch::Read(const std::string& json) {
  try {
    const nlohmann::json status = nlohmann::json::parse(json);
    Report report{.ending = status.at("phase") == "ending",
                  .has_workers = !status.at("workers").empty(),
                  .last_worker_was_lost = status.value("last_worker_was_lost", false)};
    for (const nlohmann::json& worker : status.at("workers")) {
      if (!worker.at("name").is_string()) continue;
      report.worker_silences[worker.at("name").get<std::string>()] =
          absl::Seconds(worker.at("silent_seconds").get<double>());
    }
    for (const nlohmann::json& server : status.at("servers")) {
      if (server.at("name").is_string()) {
        report.servers.insert(server.at("name").get<std::string>());
      }
    }
    furthest_step_ = std::max(furthest_step_, status.at("step").get<int64_t>());
    if (status.at("worker_joins").get<int64_t>() > 0) anyone_joined_ = true;
    report_ = std::move(report);
    ++reports_;
  } catch (const nlohmann::json::exception&) {
    report_.reset();
  }
}

bool JobWatch::HasEnded() const {
  return ClusterOf(run_dir_, coordinator_).value_or(ClusterFile()).state != JobState::kRunning;
}

}  // namespace shoal::cli
