#ifndef TOOLS_CLI_SLURM_SCONTROL_H_
#define TOOLS_CLI_SLURM_SCONTROL_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace shoal::cli {

inline constexpr int kMaxGpusPerNode = 1024;

// Nodes on each of which a job has the same number of GPUs.
struct NodeGroup {
  std::string names;  // As Slurm abbreviates them, such as "n[1-4]".
  int gpus = 0;
};

// Reads the output of `scontrol --details show job`.
std::vector<NodeGroup> ParseNodeGroups(std::string_view text);

// Returns the nodes of the job that we are part of, one in each group, in Slurm's order.
absl::StatusOr<std::vector<NodeGroup>> AskForOwnNodes();

// Puts the batch job that we are part of back into the queue.
absl::Status RequeueOwnJob();

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SLURM_SCONTROL_H_
