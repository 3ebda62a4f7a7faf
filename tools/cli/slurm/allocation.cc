#include "tools/cli/slurm/allocation.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/process/child.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "tools/cli/slurm/scontrol.h"

namespace shoal::cli {
namespace {

constexpr int kMaxNodes = 65536;
// The id of the step in which salloc opens a shell on the job's first node.
constexpr std::string_view kInteractiveStep = "4294967290";

// These variables hold requests for the whole job, for each of its tasks, or for the step from
// which it was submitted. srun would apply them to our steps.
constexpr auto kUnwantedVariables = std::to_array<std::string_view>({"SLURM_CPUS_PER_GPU",
                                                                     "SLURM_CPUS_PER_TASK",
                                                                     "SLURM_DISTRIBUTION",
                                                                     "SLURM_EXACT",
                                                                     "SLURM_EXCLUSIVE",
                                                                     "SLURM_GPU_BIND",
                                                                     "SLURM_GPUS",
                                                                     "SLURM_GPUS_PER_NODE",
                                                                     "SLURM_GPUS_PER_SOCKET",
                                                                     "SLURM_GPUS_PER_TASK",
                                                                     "SLURM_GRES",
                                                                     "SLURM_LABELIO",
                                                                     "SLURM_MEM_PER_CPU",
                                                                     "SLURM_MEM_PER_GPU",
                                                                     "SLURM_MEM_PER_NODE",
                                                                     "SLURM_NTASKS_PER_CORE",
                                                                     "SLURM_NTASKS_PER_GPU",
                                                                     "SLURM_NTASKS_PER_NODE",
                                                                     "SLURM_NTASKS_PER_SOCKET",
                                                                     "SLURM_STEP_GRES",
                                                                     "SLURM_TRES_BIND",
                                                                     "SLURM_TRES_PER_TASK",
                                                                     "SRUN_CPUS_PER_TASK"});

// Returns 0 if the variable is not set.
int NumberIn(const char* variable) {
  int number = 0;
  return absl::SimpleAtoi(EnvironmentVariable(variable), &number) ? number : 0;
}

// Whether `srun -N1` runs us. A job that is submitted from within a step inherits that step's
// variables, but sbatch and salloc set SLURM_NNODES anew, while srun sets it to the step's nodes.
bool InStepOfOneNode() {
  return NumberIn("SLURM_STEP_NUM_NODES") == 1 && NumberIn("SLURM_NNODES") <= 1 &&
         EnvironmentVariable("SLURM_STEP_ID") != kInteractiveStep;
}

// The variables of the components may be those of a job from which this one was submitted.
bool IsHeterogeneous(const std::string& job) {
  const std::string first = EnvironmentVariable("SLURM_JOB_ID_HET_GROUP_0");
  return NumberIn("SLURM_HET_SIZE") > 1 && (first.empty() || first == job);
}

// Only Slurm's controller knows the GPUs of every node, for every way of asking for them.
void CountGpusOfNodes(Allocation& allocation) {
  const absl::StatusOr<std::vector<NodeGroup>> nodes = AskForOwnNodes();
  if (nodes.ok() && std::ssize(*nodes) == allocation.nodes()) {
    for (const NodeGroup& node : *nodes) allocation.gpus.push_back(node.gpus);
    allocation.on_a_node =
        std::ranges::count(*nodes, EnvironmentVariable("SLURMD_NODENAME"), &NodeGroup::names) > 0;
  } else {
    const int here = std::clamp(NumberIn("SLURM_GPUS_ON_NODE"), 0, kMaxGpusPerNode);
    allocation.gpus.assign(allocation.nodes(), here);
    Log(absl::StrCat(
        "Slurm: ", nodes.ok() ? "scontrol did not list the nodes" : nodes.status().message(),
        "; each step asks for as many GPUs as SLURM_GPUS_ON_NODE says"));
  }
  if (std::ranges::max(allocation.gpus) == 0) allocation.gpus.clear();
}

}  // namespace

absl::StatusOr<std::vector<int>> ParseCoresPerNode(std::string_view text) {
  std::vector<int> cores;
  for (const std::string_view group : absl::StrSplit(text, ',')) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(absl::StripSuffix(group, ")"), absl::MaxSplits("(x", 1));
    int each = 0;
    int nodes = 1;
    if (!absl::SimpleAtoi(parts.first, &each) || each < 1 ||
        (!parts.second.empty() && !absl::SimpleAtoi(parts.second, &nodes)) || nodes < 1 ||
        nodes > kMaxNodes - std::ssize(cores)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "SLURM_JOB_CPUS_PER_NODE: expected a list such as 16(x2),8, not ", Quoted(text)));
    }
    cores.insert(cores.end(), nodes, each);
  }
  return cores;
}

absl::StatusOr<std::optional<Allocation>> Allocation::FromEnvironment() {
  const std::string node = EnvironmentVariable("SLURMD_NODENAME");
  Allocation allocation{.job = EnvironmentVariable("SLURM_JOB_ID"), .on_a_node = !node.empty()};
  if (allocation.job.empty()) return std::nullopt;
  if (IsHeterogeneous(allocation.job)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "Slurm job ", allocation.job,
        " is heterogeneous, and only its first component would be used; ask for the nodes in one "
        "component, or unset SLURM_HET_SIZE and start `shoal worker --join` on the others"));
  }
  const std::string cores = EnvironmentVariable("SLURM_JOB_CPUS_PER_NODE");
  if (cores.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(allocation.cores, ParseCoresPerNode(cores));
  if (allocation.nodes() == 1) {
    // salloc, run within another job, leaves SLURMD_NODENAME as that job's.
    const std::string only = EnvironmentVariable("SLURM_JOB_NODELIST");
    if (allocation.on_a_node && (only.empty() || only == node)) return std::nullopt;
    allocation.on_a_node = false;
  } else if (InStepOfOneNode()) {
    Log(absl::StrCat("Slurm: srun has given this command one of the ", allocation.nodes(),
                     " nodes of job ", allocation.job, "; to use them all, run it without srun"));
    return std::nullopt;
  }
  if (!FindProgram("srun").ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("Slurm job ", allocation.job, " has ", Counted(allocation.nodes(), "node"),
                     ", but srun is not on the PATH; unset SLURM_JOB_ID to use only this machine"));
  }
  CountGpusOfNodes(allocation);
  return allocation;
}

std::vector<std::string> Allocation::Step(int node, const std::string& name,
                                          const std::vector<std::string>& command) const {
  std::vector<std::string> step = {"/usr/bin/env"};
  for (const std::string_view unwanted : kUnwantedVariables) {
    step.insert(step.end(), {"-u", std::string(unwanted)});
  }
  step.insert(step.end(), {"srun", "--jobid=" + job, "--job-name=shoal-" + name, "--nodes=1",
                           "--ntasks=1", absl::StrCat("--relative=", node), "--overlap", "--whole",
                           "--cpu-bind=none", "--mpi=none", "--export=ALL", "--input=none"});
  // Left to itself, a step gets the GPUs of one task, those of the whole job, or none.
  if (!gpus.empty() && gpus[node] > 0) step.push_back(absl::StrCat("--gpus=", gpus[node]));
  step.insert(step.end(), command.begin(), command.end());
  return step;
}

}  // namespace shoal::cli
