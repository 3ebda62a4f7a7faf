#ifndef TOOLS_CLI_RESOURCES_H_
#define TOOLS_CLI_RESOURCES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config.h"
#include "tools/cli/slurm.h"

namespace shoal {

// Shares this machine, or the nodes of an allocation in turn, among a job's processes. Servers
// update while workers wait, and the other way round, so each of the two kinds gets all the cores.
class Resources {
 public:
  // `cores` and `gpus` are this machine's; `gpus` is empty for a job on the CPU.
  static absl::StatusOr<Resources> Create(const Config& config, int cores, std::vector<int> gpus,
                                          std::optional<Allocation> allocation = std::nullopt);

  const std::optional<Allocation>& allocation() const { return allocation_; }
  // Of the server or worker with this number.
  int NodeOf(int index) const { return index % static_cast<int>(cores_.size()); }

  std::vector<std::string> ServerFlags(int index) const;
  // For one of `workers`. They share GPUs only if there are too few.
  std::vector<std::string> WorkerFlags(int index, int workers) const;

 private:
  // A process's place among those of its kind on its node.
  struct Seat {
    int64_t index;
    int64_t takers;
  };

  Seat SeatOf(int index, int64_t count) const;

  ClusterConfig cluster_;
  std::vector<int> cores_;  // By node.
  std::vector<int> gpus_;   // Taken to be alike on all.
  std::optional<Allocation> allocation_;
};

}  // namespace shoal

#endif  // TOOLS_CLI_RESOURCES_H_
