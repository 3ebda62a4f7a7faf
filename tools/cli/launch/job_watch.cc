#include "tools/cli/launch/job_watch.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/protocol/transport/cluster_file.h"

namespace shoal::cli {
namespace {

constexpr absl::Duration kAskInterval = absl::Milliseconds(250);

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
      report.worker_silences[worker.at("name").get<std::string>()] =
          absl::Seconds(worker.at("silent_seconds").get<double>());
    }
    for (const nlohmann::json& server : status.at("servers")) {
      if (!server.at("name").is_string()) continue;
      report.servers.insert(server.at("name").get<std::string>());
    }
    return report;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

void JobWatch::Follow(pid_t first_server) {
  first_server_ = first_server;
  location_.reset();
  has_ended_ = false;
}

CoordinatorNews JobWatch::Poll(absl::Duration now) {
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

std::vector<std::string> JobWatch::ListedWorkers() const {
  const ClusterFile cluster = ReadClusterFile(run_dir_).value_or(ClusterFile());
  std::vector<std::string> names;
  names.reserve(cluster.workers.size());
  for (const ProcessEntry& worker : cluster.workers) names.push_back(worker.name);
  return names;
}

// The folder may hold the file of an earlier run, or of a running one that will keep ours out.
std::optional<ClusterFile> JobWatch::ReadOwnClusterFile() const {
  std::optional<ClusterFile> cluster = ReadClusterFile(run_dir_);
  const bool own = cluster && !cluster->servers.empty() && cluster->servers[0].pid == first_server_;
  return own ? cluster : std::nullopt;
}

void JobWatch::Locate() {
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

}  // namespace shoal::cli
