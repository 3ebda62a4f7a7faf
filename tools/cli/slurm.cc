#include "tools/cli/slurm.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "common/process/child.h"
#include "common/process/process.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace shoal {
namespace {

constexpr int kMaxNodes = 65536;
constexpr int kMaxGpusPerNode = 64;
constexpr absl::Duration kRequeueTimeout = absl::Minutes(1);

// A step inherits a job's --gpus whole, which no single node can meet.
absl::StatusOr<int> GpusToAskFor(int nodes) {
  const std::string asked = EnvironmentVariable("SLURM_GPUS");  // [TYPE:]COUNT
  if (asked.empty() || nodes == 1) return 0;
  int64_t total = 0;
  int here = 0;
  if (absl::SimpleAtoi(asked.substr(asked.rfind(':') + 1), &total) &&
      absl::SimpleAtoi(EnvironmentVariable("SLURM_GPUS_ON_NODE"), &here) &&
      total == int64_t{here} * nodes) {
    return here;
  }
  return absl::InvalidArgumentError(
      "Slurm's --gpus does not say how many GPUs each node has; ask with --gpus-per-node or "
      "--gres");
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
  Allocation allocation{.job = EnvironmentVariable("SLURM_JOB_ID"),
                        .on_a_node = !EnvironmentVariable("SLURMD_NODENAME").empty()};
  const std::string cores = EnvironmentVariable("SLURM_JOB_CPUS_PER_NODE");
  // Whoever ran us with `srun -N1` has given us that node.
  if (allocation.job.empty() || cores.empty() ||
      EnvironmentVariable("SLURM_STEP_NUM_NODES") == "1") {
    return std::nullopt;
  }
  ASSIGN_OR_RETURN(allocation.cores, ParseCoresPerNode(cores));
  if (allocation.nodes() == 1 && allocation.on_a_node) return std::nullopt;
  ASSIGN_OR_RETURN(allocation.gpus_to_ask_for, GpusToAskFor(allocation.nodes()));
  const std::string each = EnvironmentVariable("SLURM_GPUS_PER_NODE");  // [TYPE:]COUNT
  if (!absl::SimpleAtoi(each.substr(each.rfind(':') + 1), &allocation.gpus_per_node) ||
      allocation.gpus_per_node < 0 || allocation.gpus_per_node > kMaxGpusPerNode) {
    allocation.gpus_per_node = 0;
  }
  if (FindProgram("srun").ok()) return allocation;
  return absl::FailedPreconditionError(
      absl::StrCat("Slurm job ", allocation.job, " has ", Counted(allocation.nodes(), "node"),
                   ", but srun is not on the PATH; unset SLURM_JOB_ID to use only this machine"));
}

std::vector<std::string> Allocation::Step(int node, const std::string& name,
                                          const std::vector<std::string>& command) const {
  std::vector<std::string> step = {"/usr/bin/env"};
  // srun would take what was asked for the whole job, or for each of many tasks, for this step's.
  for (const char* unwanted :
       {"GPUS", "GPUS_PER_TASK", "TRES_PER_TASK", "CPUS_PER_TASK", "CPUS_PER_GPU",
        "NTASKS_PER_NODE", "NTASKS_PER_GPU", "DISTRIBUTION"}) {
    step.insert(step.end(), {"-u", absl::StrCat("SLURM_", unwanted)});
  }
  step.insert(step.end(), {"srun", "--jobid=" + job, "--job-name=shoal-" + name, "--nodes=1",
                           "--ntasks=1", absl::StrCat("--relative=", node), "--overlap", "--whole",
                           "--cpu-bind=none", "--mpi=none", "--export=ALL", "--input=none"});
  if (gpus_to_ask_for > 0) step.push_back(absl::StrCat("--gpus=", gpus_to_ask_for));
  step.insert(step.end(), command.begin(), command.end());
  return step;
}

absl::Status RequeueJob() {
  const std::string job = EnvironmentVariable("SLURM_JOB_ID");
  Log(absl::StrCat("requeueing Slurm job ", job, ", which will resume"));
  ASSIGN_OR_RETURN(Child scontrol, Child::Start({"/usr/bin/env", "scontrol", "requeue", job}, ""));
  for (const absl::Time began = absl::Now(); scontrol.Running();
       absl::SleepFor(absl::Milliseconds(20))) {
    if (absl::Now() - began > kRequeueTimeout) {
      return absl::DeadlineExceededError("scontrol requeue did not answer; submit the job again");
    }
  }
  // A requeue ends every process of the job, and may reach scontrol before it has returned.
  if (scontrol.exit_status() == 0 || scontrol.killed()) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("scontrol requeue ", scontrol.Ending(), "; submit the job again"));
}

}  // namespace shoal
