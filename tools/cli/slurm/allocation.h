#ifndef TOOLS_CLI_SLURM_ALLOCATION_H_
#define TOOLS_CLI_SLURM_ALLOCATION_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal::cli {

// The nodes that Slurm has given us. Node 0 is the one on which a batch script runs.
struct Allocation {
  std::string job;
  std::vector<int> cores;  // By node.
  bool on_a_node = true;   // False in the shell that salloc opens on a login node.
  std::vector<int> gpus;   // By node. Empty if Slurm has given the job none.

  // Returns nothing outside Slurm, or if this machine is all that we may use.
  static absl::StatusOr<std::optional<Allocation>> FromEnvironment();

  int nodes() const { return static_cast<int>(cores.size()); }

  // Wraps `command` as a step with all that the job has on `node`. srun passes SIGUSR1 on to it,
  // and kills it on any other stop signal or on its own death.
  std::vector<std::string> Step(int node, const std::string& name,
                                const std::vector<std::string>& command) const;
};

// Reads SLURM_JOB_CPUS_PER_NODE, such as "16(x2),8".
absl::StatusOr<std::vector<int>> ParseCoresPerNode(std::string_view text);

}  // namespace shoal::cli

#endif  // TOOLS_CLI_SLURM_ALLOCATION_H_
