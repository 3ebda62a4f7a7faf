#include "tools/cli/launch.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "absl/strings/str_cat.h"
#include "common/config_file/config_file.h"
#include "common/files.h"
#include "common/monitor/metrics_server.h"
#include "common/process/child.h"
#include "common/process/process.h"
#include "common/status_macros.h"
#include "common/text.h"
#include "ps/run/run_directory.h"
#include "tools/cli/gpu_count.h"
#include "tools/cli/resources.h"
#include "tools/cli/slurm.h"
#include "tools/cli/supervisor.h"
#include "worker/devices/device_choice.h"
#include "worker/task/task.h"

namespace shoal {
namespace {

bool IsCommanded(const Config& config, std::string_view key) {
  const auto origin = config.origins.find(key);
  return origin != config.origins.end() && origin->second == kCommandLine;
}

// Gives each node a worker, unless the command line says how many or the job wants none.
void Spread(const Allocation& allocation, Config& config, Arguments& for_server) {
  if (!IsCommanded(config, "cluster.workers") && config.cluster.workers > 0) {
    config.cluster.workers = std::max<int64_t>(config.cluster.workers, allocation.nodes());
    for_server.positional.push_back(absl::StrCat("cluster.workers=", config.cluster.workers));
  }
  if (!for_server.Flag("listen") && config.cluster.interface.empty()) {
    for_server.flags.emplace("listen", LocalHosts(/*with_ipv6=*/false).size() == 1 &&
                                               LocalHosts(/*with_ipv6=*/true).size() > 1
                                           ? "[::]:0"
                                           : "0.0.0.0:0");
  }
  Log(absl::StrCat("Slurm: ", Counted(config.cluster.servers, "server"), " and ",
                   Counted(config.cluster.workers, "worker"), " on the ",
                   Counted(allocation.nodes(), "node"), " of job ", allocation.job,
                   allocation.on_a_node ? "" : ", but for the first server, which runs here"));
}

void WarnIfFolderWasLeftBehind(const Config& config) {
  if (EnvironmentVariable("SLURM_RESTART_COUNT").empty() || PathExists(config.output_dir)) return;
  Log(absl::StrCat(
      "WARNING: the job was requeued, but ", MachineName(), " has no ", config.output_dir,
      ", so it starts from the beginning; output_dir must be on a shared file system"));
}

absl::StatusOr<std::vector<std::string>> MemberFlags(const Arguments& for_server,
                                                     bool on_other_nodes) {
  std::vector<std::string> flags;
  // The job is running by then, so only a node that cannot see or reach it waits at all.
  if (on_other_nodes) flags.emplace_back("--wait=60");
  if (const std::optional<std::string> metrics = for_server.Flag("metrics")) {
    ASSIGN_OR_RETURN(const Address address, ParseMetricsAddress(*metrics));
    const bool only_here = on_other_nodes && !address.IsLoopback() && !address.IsWildcard();
    flags.push_back("--metrics=" + Address{only_here ? "0.0.0.0" : address.host}.ToString());
  }
  // SHOAL_KEY_FILE would outrank the key that the run's folder names.
  flags.emplace_back("--key-file=");
  return flags;
}

absl::Status CheckDevice(const Config& config, const absl::StatusOr<DeviceChoice>& device,
                         Arguments& for_server) {
  RETURN_IF_ERROR(device.status());
  ASSIGN_OR_RETURN(const std::optional<Index> earlier, EarlierJob(config.output_dir));
  absl::Status fits =
      ChoosePrecision(earlier ? WithResolvedKeysOf(earlier->config, config) : config, *device)
          .status();
  if (fits.ok() || IsCommanded(config, "train.precision")) return fits;
  if (config.purpose != Purpose::kTrain) {
    // A run's config.yaml names the precision that it was trained in, which its export does not
    // need.
    Log(absl::StrCat(fits.message(), ", and so does this scoring"));
    for_server.positional.emplace_back("train.precision=auto");
    return absl::OkStatus();
  }
  if (!earlier) return fits;
  return absl::InvalidArgumentError(
      absl::StrCat(fits.message(),
                   "; to resume in another precision, set train.precision and give --allow-change "
                   "train.precision"));
}

// The next two return the GPUs that the workers of a node share, and do what is done best before
// any has started.
absl::StatusOr<std::vector<int>> PrepareBuiltIn(Config& config, bool computes_here,
                                                Arguments& for_server) {
  // With no workers of its own, this machine need not have the job's device or its data.
  const absl::StatusOr<DeviceChoice> device = ChooseDevice({config.cluster.device});
  if (config.cluster.workers > 0) {
    if (computes_here) RETURN_IF_ERROR(CheckDevice(config, device, for_server));
    // Here rather than in the workers, so that it happens once and its progress is seen.
    ASSIGN_OR_RETURN(const std::string revision, FetchForJob(config));
    if (!revision.empty()) for_server.positional.push_back("model.revision=" + revision);
  }
  return computes_here && device.ok() ? device->gpus : std::vector<int>();
}

absl::StatusOr<std::vector<int>> PrepareExternal(Config& config,
                                                 const std::optional<Allocation>& allocation,
                                                 const std::vector<std::string>& script,
                                                 Arguments& for_server) {
  if (script.empty() && config.cluster.workers > 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("model.type"),
        " is external; add the command that has the model, as in `-- python train.py`, or set "
        "cluster.workers=0 and start the workers yourself"));
  }
  const bool computes_here = !allocation || allocation->on_a_node;
  if (computes_here && !script.empty()) RETURN_IF_ERROR(FindProgram(script.front()).status());
  config.cluster.gpus_per_worker = 1;
  if (config.cluster.device == DeviceKind::kCpu) return std::vector<int>();
  std::vector<int> gpus(computes_here ? CountGpus() : allocation->gpus_per_node);
  std::iota(gpus.begin(), gpus.end(), 0);
  if (!gpus.empty() && !config.origins.contains("cluster.workers")) {
    config.cluster.workers = std::ssize(gpus) * (allocation ? allocation->nodes() : 1);
    for_server.positional.push_back(absl::StrCat("cluster.workers=", config.cluster.workers));
    Log(absl::StrCat("Workers: ", config.cluster.workers, ", one for each GPU"));
  }
  return gpus;
}

std::vector<std::string> ServerArguments(const Arguments& for_server) {
  std::vector<std::string> words = {"--make-key", "--name=server-0"};
  for (const auto& [name, value] : for_server.flags) {
    words.insert(words.end(), {"--" + name, value});
  }
  words.emplace_back("--");
  words.insert(words.end(), for_server.positional.begin(), for_server.positional.end());
  return words;
}

}  // namespace

absl::StatusOr<Config> ConfigOf(const std::vector<std::string>& words, Purpose purpose) {
  if (words.empty()) return absl::InvalidArgumentError("give a CONFIG; see --help");
  return LoadConfig(words[0], {words.begin() + 1, words.end()}, purpose);
}

absl::StatusOr<std::string> FetchForJob(Config& config) {
  ASSIGN_OR_RETURN(const std::optional<Index> earlier, EarlierJob(config.output_dir));
  if (earlier && config.model.revision.empty() &&
      earlier->config.model.pretrained == config.model.pretrained) {
    config.model.revision = earlier->manifest.revision;
  }
  return FetchInputs(config);
}

std::vector<std::string> WithLaunchFlags(std::vector<std::string> own) {
  own.insert(own.end(), {"advertise", "key-file", "listen", "metrics"});
  return own;
}

absl::Status Launch(Config config, Arguments for_server, const std::vector<std::string>& script) {
  const bool external = config.model.is_external();
  if (!external && !script.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the command ", Quoted(script.front()), " needs model.type external, but ",
                     config.Place("model.type"), " is ", ModelTypeName(config.model.type)));
  }
  const bool requeues = for_server.flags.erase("requeue") > 0;
  if (requeues && EnvironmentVariable("SLURM_JOB_ID").empty()) {
    return absl::InvalidArgumentError(
        "--requeue is for a Slurm batch job, and SLURM_JOB_ID is not set");
  }
  ASSIGN_OR_RETURN(const std::optional<Allocation> allocation, Allocation::FromEnvironment());
  std::vector<int> gpus;
  if (external) {
    ASSIGN_OR_RETURN(gpus, PrepareExternal(config, allocation, script, for_server));
  }
  if (allocation) Spread(*allocation, config, for_server);
  WarnIfFolderWasLeftBehind(config);
  ASSIGN_OR_RETURN(const std::vector<std::string> member_flags,
                   MemberFlags(for_server, allocation.has_value()));
  if (!external) {
    ASSIGN_OR_RETURN(gpus,
                     PrepareBuiltIn(config, !allocation || allocation->on_a_node, for_server));
  }
  ASSIGN_OR_RETURN(const Resources resources,
                   Resources::Create(config, AvailableCores(), std::move(gpus), allocation));

  CatchStopSignals();
  ASSIGN_OR_RETURN(const int exit_status, SuperviseJob(config, ServerArguments(for_server),
                                                       member_flags, script, resources));
  if (requeues && exit_status == 128 + SIGUSR1) RETURN_IF_ERROR(RequeueJob());
  // The first server has said why.
  if (exit_status != 0) std::exit(exit_status);
  return absl::OkStatus();
}

}  // namespace shoal
