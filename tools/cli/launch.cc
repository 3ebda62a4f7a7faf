#include "tools/cli/launch.h"

#include <cstdlib>
#include <optional>

#include "common/config_file/config_file.h"
#include "common/process/process.h"
#include "common/status_macros.h"
#include "ps/run/run_directory.h"
#include "tools/cli/local_job.h"
#include "tools/cli/resources.h"
#include "worker/devices/device_choice.h"
#include "worker/task/task.h"

namespace shoal {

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

absl::Status Launch(Config config, const Arguments& for_server) {
  std::vector<std::string> command;
  for (const auto& [name, value] : for_server.flags) {
    command.insert(command.end(), {"--" + name, value});
  }
  command.emplace_back("--");
  command.insert(command.end(), for_server.positional.begin(), for_server.positional.end());

  // With no workers of its own, this machine need not have the job's device or its data.
  const absl::StatusOr<DeviceChoice> device = ChooseDevice({config.cluster.device});
  if (config.cluster.workers > 0) {
    RETURN_IF_ERROR(device.status());
    ASSIGN_OR_RETURN(const std::optional<Index> earlier, EarlierJob(config.output_dir));
    RETURN_IF_ERROR(
        ChoosePrecision(earlier ? WithResolvedKeysOf(earlier->config, config) : config, *device)
            .status());
    // Here rather than in the workers, so that it happens once and its progress is seen.
    ASSIGN_OR_RETURN(const std::string revision, FetchForJob(config));
    if (!revision.empty()) command.push_back("model.revision=" + revision);
  }
  ASSIGN_OR_RETURN(
      const Resources resources,
      Resources::Create(config, AvailableCores(), device.value_or(DeviceChoice()).gpus));

  CatchStopSignals();
  ASSIGN_OR_RETURN(const int exit_status, RunLocalJob(config, command, resources));
  // The first server has said why.
  if (exit_status != 0) std::exit(exit_status);
  return absl::OkStatus();
}

}  // namespace shoal
