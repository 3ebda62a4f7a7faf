#ifndef TOOLS_CLI_LAUNCH_RESOURCES_H_
#define TOOLS_CLI_LAUNCH_RESOURCES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "tools/cli/slurm/allocation.h"

namespace shoal::cli {

// Shares this machine, or the nodes of an allocation in turn, among a job's processes. Servers
// update while workers wait, and the other way round, so each of the two kinds gets all the cores.
class Resources {
 public:
  static constexpr int kLoginNode = -1;

  // `cores` and `gpus` are this machine's; `gpus` is empty for a job on the CPU. Each node has the
  // same GPUs, unless `allocation` counts another number for it.
  static absl::StatusOr<Resources> Create(const Config& config, int cores,
                                          const std::vector<int>& gpus,
                                          std::optional<Allocation> allocation = std::nullopt);

  const std::optional<Allocation>& allocation() const { return allocation_; }
  // The first server runs beside the command. The others go first to the nodes of the workers, in
  // the workers' order, and then to the rest. The result is kLoginNode for a first server there.
  int NodeOfServer(int index) const;
  // A node with more GPUs gets more turns, and one with none gets no worker of a job on GPUs.
  int NodeOfWorker(int index) const { return worker_nodes_[index % worker_nodes_.size()]; }

  // How many servers put one on the node of each of `workers`. Workers that share a single node
  // need only the first.
  int ServersBeside(int workers) const;

  // Returns the flags of one among `servers`.
  std::vector<std::string> ServerFlags(int index, int servers) const;
  // Returns the flags of one among `workers`, who share GPUs only if there are too few.
  std::vector<std::string> WorkerFlags(int index, int workers) const;

 private:
  bool on_login_node() const { return allocation_ && !allocation_->on_a_node; }

  ClusterConfig cluster_;
  std::vector<int> cores_;              // By node.
  std::vector<std::vector<int>> gpus_;  // By node.
  std::vector<int> worker_nodes_;       // The nodes in the order in which workers take them.
  std::vector<int> server_nodes_;       // Each node once, in the order in which servers take them.
  std::optional<Allocation> allocation_;
};

}  // namespace shoal::cli

#endif  // TOOLS_CLI_LAUNCH_RESOURCES_H_
