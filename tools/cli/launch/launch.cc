#include "tools/cli/launch/launch.h"

#include <dlfcn.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <thread>

#include "absl/strings/str_cat.h"
#include "common/base/monitor/metrics_server.h"
#include "common/base/process/child.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/config_file.h"
#include "common/protocol/limits.h"
#include "ps/run/run_directory.h"
#include "tools/cli/fetch/missing_data.h"
#include "tools/cli/launch/job_commands.h"
#include "tools/cli/launch/resources.h"
#include "tools/cli/launch/run_job.h"
#include "tools/cli/slurm/allocation.h"
#include "tools/cli/slurm/requeue.h"
#include "worker/backend/device_choice.h"
#include "worker/tasks/load_task.h"

namespace shoal::cli {
namespace {

bool IsFromCommandLine(const Config& config, std::string_view key) {
  const auto origin = config.origins.find(key);
  return origin != config.origins.end() && origin->second == kCommandLine;
}

// Gives each node a worker, unless the command line says how many or the job wants none.
void SpreadOverNodes(const Allocation& allocation, Config& config, Arguments& for_server) {
  if (!IsFromCommandLine(config, "cluster.workers") && config.cluster.workers > 0) {
    config.cluster.workers = std::max<int64_t>(config.cluster.workers, allocation.nodes());
  }
  if (!for_server.Flag("listen") && config.cluster.interface.empty()) {
    for_server.flags.emplace("listen", LocalHosts(/*with_ipv6=*/false).size() == 1 &&
                                               LocalHosts(/*with_ipv6=*/true).size() > 1
                                           ? "[::]:0"
                                           : "0.0.0.0:0");
  }
}

// A server's link carries every worker's bytes, so by default each node that trains has a server.
void ChooseServers(const Resources& resources, Config& config) {
  if (config.purpose == Purpose::kTrain && !config.origins.contains("cluster.servers")) {
    config.cluster.servers =
        std::min(resources.ServersBeside(static_cast<int>(config.cluster.workers)), kMaxServers);
  }
  const Allocation& allocation = *resources.allocation();
  Log(absl::StrCat("Slurm: ", Counted(config.cluster.servers, "server"), " and ",
                   Counted(config.cluster.workers, "worker"), " on the ",
                   Counted(allocation.nodes(), "node"), " of job ", allocation.job,
                   allocation.on_a_node ? "" : ", but for the first server, which runs here"));
}

absl::Status AddFlags(const Arguments& for_server, JobCommands& commands) {
  for (const auto& [name, value] : for_server.flags) {
    commands.first_server_flags.insert(commands.first_server_flags.end(), {"--" + name, value});
  }
  const bool on_other_nodes = commands.resources.allocation().has_value();
  std::vector<std::string>& flags = commands.member_flags;
  // Members start once the job runs, so only a node that cannot see or reach it waits at all.
  if (on_other_nodes) flags.emplace_back("--wait=60");
  if (const std::optional<std::string> metrics = for_server.Flag("metrics")) {
    ASSIGN_OR_RETURN(Address address, ParseMetricsAddress(*metrics));
    ASSIGN_OR_RETURN(address, Resolve(address));
    if (on_other_nodes && !address.IsLoopback() && !address.IsWildcard()) {
      commands.metrics_peer = address.host;
    } else {
      flags.push_back("--metrics=" + Address{address.host}.ToString());
    }
  }
  // SHOAL_KEY_FILE would outrank the key that the run's folder names.
  flags.emplace_back("--key-file=");
  return absl::OkStatus();
}

absl::Status CheckDevice(Config& config, const absl::StatusOr<DeviceChoice>& device) {
  RETURN_IF_ERROR(device.status());
  ASSIGN_OR_RETURN(const std::optional<ps::Index> earlier, ps::EarlierJob(config.output_dir));
  absl::Status fits =
      ChoosePrecision(earlier ? WithResolvedKeysOf(earlier->config, config) : config, *device)
          .status();
  if (fits.ok() || IsFromCommandLine(config, "train.precision")) return fits;
  if (config.purpose != Purpose::kTrain) {
    // A run's config.yaml names the precision that it was trained in, which its export does not
    // need.
    Log(absl::StrCat(fits.message(), ", and so does this scoring"));
    config.train.precision.reset();
    return absl::OkStatus();
  }
  if (!earlier) return fits;
  return absl::InvalidArgumentError(
      absl::StrCat(fits.message(),
                   "; to resume in another precision, set train.precision and give --allow-change "
                   "train.precision"));
}

// Counts the GPUs that this process may use. It asks only the driver, since a script brings its own
// CUDA libraries, of any version.
int CountGpus() {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (driver == nullptr) return 0;
  // The two signatures are those of cuda.h, and a result of 0 is success.
  auto* initialize = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  auto* get_count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  if (initialize == nullptr || get_count == nullptr || initialize(0) != 0) return 0;
  int count = 0;
  return get_count(&count) == 0 ? count : 0;
}

std::vector<int> FirstGpus(int count) {
  std::vector<int> gpus(count);
  std::iota(gpus.begin(), gpus.end(), 0);
  return gpus;
}

std::vector<int> GpusOfLargestNode(const Allocation& allocation) {
  return FirstGpus(allocation.gpus.empty() ? 0 : std::ranges::max(allocation.gpus));
}

// PrepareBuiltIn and PrepareExternal return the GPUs that the workers of a node share, and do what
// is best done before any worker has started.
absl::StatusOr<std::vector<int>> PrepareBuiltIn(Config& config,
                                                const std::optional<Allocation>& allocation) {
  const bool computes_here = !allocation || allocation->on_a_node;
  // With no workers of its own, this machine need not have the job's device or its data.
  const absl::StatusOr<DeviceChoice> device = ChooseDevice({config.cluster.device});
  if (config.cluster.workers > 0) {
    if (computes_here) {
      RETURN_IF_ERROR(fetch::CheckDataIsFetched(config));
      RETURN_IF_ERROR(CheckDevice(config, device));
    }
    // Inputs are fetched here and not in the workers, so that it happens once and shows progress.
    Config fetched = config;
    ASSIGN_OR_RETURN(const std::string revision, FetchForJob(fetched));
    if (!revision.empty()) {
      config.model.revision = revision;
      config.origins["model.revision"] = kCommandLine;
    }
  }
  if (computes_here) return device.ok() ? device->gpus : std::vector<int>();
  return config.cluster.device == DeviceKind::kCuda ? GpusOfLargestNode(*allocation)
                                                    : std::vector<int>();
}

absl::StatusOr<std::vector<int>> PrepareExternal(Config& config,
                                                 const std::optional<Allocation>& allocation,
                                                 const std::vector<std::string>& script) {
  if (script.empty() && config.cluster.workers > 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("model.type"),
        " is external; add the command that has the model, as in `-- python train.py`, or set "
        "cluster.workers=0 and start the workers yourself"));
  }
  const bool computes_here = !allocation || allocation->on_a_node;
  if (computes_here && !script.empty()) RETURN_IF_ERROR(FindProgram(script.front()).status());
  if (config.cluster.device == DeviceKind::kCpu) return std::vector<int>();
  std::vector<int> gpus = computes_here ? FirstGpus(CountGpus()) : GpusOfLargestNode(*allocation);
  if (!gpus.empty() && !config.origins.contains("cluster.workers")) {
    config.cluster.workers = allocation && !allocation->gpus.empty()
                                 ? std::reduce(allocation->gpus.begin(), allocation->gpus.end())
                                 : std::ssize(gpus) * (allocation ? allocation->nodes() : 1);
    // SpreadOverNodes leaves a number from the command line as it is.
    config.origins["cluster.workers"] = kCommandLine;
    Log(absl::StrCat("Workers: ", config.cluster.workers, ", one for each GPU"));
  }
  return gpus;
}

std::vector<std::string> AllowedChanges(const Arguments& arguments) {
  std::vector<std::string> keys;
  for (const auto& [flag, key] : arguments.flags) {
    if (flag == "allow-change") keys.push_back(key);
  }
  return keys;
}

// Settles `config`, fetches what the job needs, and shares out the machine or the nodes.
absl::StatusOr<Resources> Prepare(Config& config, Arguments& for_server,
                                  const std::vector<std::string>& script) {
  ASSIGN_OR_RETURN(const std::optional<Allocation> allocation, Allocation::FromEnvironment());
  std::vector<int> gpus;
  if (config.model.is_external()) {
    ASSIGN_OR_RETURN(gpus, PrepareExternal(config, allocation, script));
  }
  if (allocation) SpreadOverNodes(*allocation, config, for_server);
  if (!config.model.is_external()) {
    ASSIGN_OR_RETURN(gpus, PrepareBuiltIn(config, allocation));
  }
  ASSIGN_OR_RETURN(Resources resources,
                   Resources::Create(config, AvailableCores(), gpus, allocation));
  if (allocation) ChooseServers(resources, config);
  return resources;
}

// Shares out this machine between the owner and any further workers.
absl::StatusOr<Resources> PrepareOwned(const Config& config,
                                       const std::vector<std::string>& script) {
  const bool uses_gpus = !script.empty() && config.cluster.device != DeviceKind::kCpu;
  return Resources::Create(config, AvailableCores(), FirstGpus(uses_gpus ? CountGpus() : 0));
}

}  // namespace

absl::StatusOr<Config> ConfigOf(const std::vector<std::string>& words, Purpose purpose) {
  return LoadConfig(words[0], {words.begin() + 1, words.end()}, purpose);
}

absl::StatusOr<std::string> FetchForJob(Config& config) {
  ASSIGN_OR_RETURN(const std::optional<ps::Index> earlier, ps::EarlierJob(config.output_dir));
  if (earlier && config.model.revision.empty() &&
      earlier->config.model.pretrained == config.model.pretrained) {
    config.model.revision = earlier->manifest.revision;
  }
  return FetchInputs(config);
}

std::vector<FlagSpec> WithLaunchFlags(std::vector<FlagSpec> own) {
  own.insert(own.end(),
             {{"listen", "HOST:PORT",
               "where the coordinator listens, so that other machines can join (default: "
               "127.0.0.1:0, this machine only; over several nodes, 0.0.0.0:0)"},
              kAdvertiseFlag,
              {"key-file", "FILE",
               "the job's key (default: $SHOAL_KEY_FILE, or a new one in output_dir/job.key)"},
              {"metrics", "[HOST:]PORT",
               "serve /metrics and /healthz; on loopback unless HOST is given. The other processes "
               "take free ports, which cluster.json lists"}});
  return own;
}

absl::Status Launch(Config config, Arguments for_server, const std::vector<std::string>& script,
                    JobOwner* owner) {
  if (!config.model.is_external() && !script.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the command ", Quoted(script.front()), " needs model.type external, but ",
                     config.Place("model.type"), " is ", config.model.family().name));
  }
  const bool requeues = for_server.flags.erase("requeue") > 0;
  if (requeues && EnvironmentVariable("SLURM_JOB_ID").empty()) {
    return absl::InvalidArgumentError(
        "--requeue is for a Slurm batch job, and SLURM_JOB_ID is not set");
  }
  if (config.purpose == Purpose::kTrain && !EnvironmentVariable("SLURM_JOB_ID").empty()) {
    ASSIGN_OR_RETURN(config, ConfigForBatchJob(config, AllowedChanges(for_server), requeues));
  }
  std::optional<std::jthread> early_signals;
  if (requeues) early_signals = RequeueOnEarlySignal(config.output_dir);
  ASSIGN_OR_RETURN(const Resources resources, owner != nullptr
                                                  ? PrepareOwned(config, script)
                                                  : Prepare(config, for_server, script));
  JobCommands commands{.config = config, .resources = resources, .script = script, .owner = owner};
  RETURN_IF_ERROR(AddFlags(for_server, commands));
  early_signals.reset();

  CatchStopSignals();
  const absl::StatusOr<int> outcome = RunJob(commands);
  const bool out_of_time = outcome.ok()
                               ? *outcome == 128 + SIGUSR1
                               : absl::IsCancelled(outcome.status()) && StopSignal() == SIGUSR1;
  if (requeues && out_of_time) RETURN_IF_ERROR(Requeue(config.output_dir));
  ASSIGN_OR_RETURN(const int exit_status, outcome);
  // A first server that failed has already printed the reason.
  if (exit_status != 0) std::exit(exit_status);
  return absl::OkStatus();
}

}  // namespace shoal::cli
