// cluster.json in a run's folder: where its coordinator listens and who takes part.
#ifndef COMMON_PROTOCOL_TRANSPORT_CLUSTER_FILE_H_
#define COMMON_PROTOCOL_TRANSPORT_CLUSTER_FILE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace shoal {

enum class JobState { kRunning, kFinished, kStopped, kFailed };
std::string_view JobStateName(JobState state);

struct ProcessEntry {
  int64_t pid = 0;
  std::string host;
  std::string address;   // Of a server.
  std::string hardware;  // Of a worker.
  std::string metrics;   // Where it serves them, if it does.
  std::string name;      // From --name.
};

struct ClusterFile {
  std::string address;
  uint64_t job = 0;  // Tells it from another job that has taken the address since.
  JobState state = JobState::kRunning;
  std::vector<ProcessEntry> servers;  // The coordinating one first.
  std::vector<ProcessEntry> workers;
  // Of the coordinator, for those whom `address` does not take there.
  std::vector<std::string> other_addresses;
  std::string key_file;  // Absolute, or within the run's folder. Empty if the job has no key.
  // How the last worker ended, if the job has failed by cluster.max_lease_failures.
  std::string worker_failure;
};

absl::Status WriteClusterFile(const std::string& run_dir, const ClusterFile& cluster);

// Nothing if the file is absent or not one of ours.
std::optional<ClusterFile> ReadClusterFile(const std::string& run_dir);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_CLUSTER_FILE_H_
