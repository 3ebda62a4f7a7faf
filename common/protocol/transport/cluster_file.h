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
  std::string address;   // Where a server listens.
  std::string hardware;  // What a worker computes on.
  std::string metrics;   // Where the process serves /metrics, if it does.
  std::string name;      // The value of --name.
};

struct ClusterFile {
  std::string address;
  uint64_t job = 0;  // Tells this job from another that has taken the address since.
  JobState state = JobState::kRunning;
  std::vector<ProcessEntry> servers;  // The first server coordinates.
  std::vector<ProcessEntry> workers;
  // The coordinator's other addresses, for peers that cannot reach `address`.
  std::vector<std::string> other_addresses;
  std::string key_file;  // Absolute, or within the run's folder. Empty if the job has no key.
  // How the last worker ended, if the job has failed by cluster.max_lease_failures.
  std::string worker_failure;
};

absl::Status WriteClusterFile(const std::string& run_dir, const ClusterFile& cluster);

// Returns nothing if the file is absent or not one of ours.
std::optional<ClusterFile> ReadClusterFile(const std::string& run_dir);

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSPORT_CLUSTER_FILE_H_
