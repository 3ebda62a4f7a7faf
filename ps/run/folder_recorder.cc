#include "ps/run/folder_recorder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "common/base/monitor/process_metrics.h"

namespace shoal::ps {

FolderRecorder::FolderRecorder(const RunDirectory& directory, Console& console, ClusterFile cluster)
    : directory_(directory), console_(console), cluster_(std::move(cluster)) {}

void FolderRecorder::WarnOnFailure(const absl::Status& status) {
  if (status.ok()) return;
  const absl::Time now = absl::Now();
  std::erase_if(warned_at_,
                [now](const auto& entry) { return now - entry.second > absl::Minutes(1); });
  if (!warned_at_.emplace(status.message(), now).second) return;
  console_.Print(absl::StrCat("WARNING: ", status.message()));
}

void FolderRecorder::OnMembers(const std::vector<ProcessEntry>& servers,
                               const std::vector<ProcessEntry>& workers) {
  cluster_.servers = servers;
  cluster_.workers = workers;
  SetProcessMetric(ProcessMetric::kServers, static_cast<double>(servers.size()));
  SetProcessMetric(ProcessMetric::kWorkers, static_cast<double>(workers.size()));
  for (const ProcessEntry& worker : workers) hardware_.insert(worker.hardware);
  most_workers_ = std::max(most_workers_, workers.size());
  WriteCluster();
}

void FolderRecorder::WriteCluster() {
  const absl::StatusOr<std::string> folder = directory_.Locate();
  if (!folder.ok()) return;
  const absl::Status written = WriteClusterFile(*folder, cluster_);
  cluster_is_written_ = written.ok();
  WarnOnFailure(written);
}

void FolderRecorder::CatchUp() {
  if (!cluster_is_written_) WriteCluster();
}

void FolderRecorder::OnEnd(const absl::Status& outcome) {
  if (!outcome.ok()) console_.LogOnly(outcome.message());
  // A run that never got going has not undone an earlier one.
  const bool still_finished = !started_ && directory_.earlier_state() == JobState::kFinished;
  cluster_.state = outcome.ok() || still_finished ? JobState::kFinished
                   : absl::IsCancelled(outcome)   ? JobState::kStopped
                                                  : JobState::kFailed;
  WriteCluster();
}

}  // namespace shoal::ps
