#include <cstdio>
#include <cstdlib>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/config/file/script_settings.h"
#include "common/protocol/transport/cluster_file.h"
#include "tools/cli/commands.h"
#include "tools/cli/launch/default_folder.h"
#include "tools/cli/launch/job_owner.h"
#include "tools/cli/launch/launch.h"
#include "tools/cli/launch/script_inquiry.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kUsage = R"([KEY=VALUE ...] -- COMMAND ...

Trains a script that has its own settings, from shoal.join(..., config=...) or from
shoal.transformers.Trainer. KEY=VALUE outranks them, as in cluster.workers=4.

COMMAND, such as `python train.py`, is first run as far as its shoal.join, for the settings. From
then on all is as with `shoal train`: COMMAND is started as each worker, and the same command
resumes. Without an output_dir, each run goes into a new folder under runs/, and is resumed by
setting output_dir to that.)";

constexpr std::string_view kExample = "shoal run [KEY=VALUE ...] -- python train.py";

// A finished script's folder is often uploaded whole. Its key has no further use, and would let
// whoever has it into a later job there.
void RemoveOwnKey(const std::string& run_dir) {
  const ClusterFile cluster = ReadClusterFile(run_dir).value_or(ClusterFile());
  // A key that was given has an absolute path.
  if (cluster.state != JobState::kFinished || !IsPlainFileName(cluster.key_file)) return;
  std::remove(absl::StrCat(run_dir, "/", cluster.key_file).c_str());
}

absl::Status Start(Config config, Arguments arguments, const std::vector<std::string>& script,
                   JobOwner* owner) {
  if (!config.origins.contains("output_dir")) {
    ASSIGN_OR_RETURN(config.output_dir,
                     TakeDefaultFolder(config, arguments.Flag("requeue").has_value()));
    Log(absl::StrCat("Folder: ", config.output_dir,
                     ", since output_dir is not set; to resume this run later, set it to that"));
  }
  if (owner != nullptr) owner->AnnouncePlan(config);
  RETURN_IF_ERROR(AwaitAbandonedJob(config));
  const std::string run_dir = config.output_dir;
  RETURN_IF_ERROR(Launch(std::move(config), std::move(arguments), script, owner));
  RemoveOwnKey(run_dir);
  return absl::OkStatus();
}

// `script` starts a further worker like the owner, unless it is empty.
absl::Status RunForOwner(Arguments arguments, const std::vector<std::string>& script) {
  ASSIGN_OR_RETURN(const int process,
                   arguments.IntegerFlag("owner", 0, 1, std::numeric_limits<int>::max()));
  arguments.flags.erase("owner");
  ASSIGN_OR_RETURN(JobOwner owner, JobOwner::AtStandardInput(process));
  ASSIGN_OR_RETURN(const ScriptJob job, owner.ReadJob());
  ASSIGN_OR_RETURN(Config config, job.ConfigWith(arguments.positional));
  if (config.cluster.workers == 0) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("cluster.workers"),
        " is 0, but a script that starts its own job is a worker; remove the key, or write ",
        kExample));
  }
  if (script.empty() && config.cluster.workers > 1) {
    return absl::InvalidArgumentError(absl::StrCat(
        config.Place("cluster.workers"), " is ", config.cluster.workers,
        ", but no further worker can be started, because ", job.why_alone,
        "; remove the key, and add workers with `shoal worker --join RUN_DIR -- python ...`"));
  }
  return Start(std::move(config), std::move(arguments), script, &owner);
}

absl::Status Run(Arguments arguments) {
  std::vector<std::string>& overrides = arguments.positional;
  const auto first = overrides.end() - static_cast<ptrdiff_t>(arguments.after_dashes);
  const std::vector<std::string> script(first, overrides.end());
  overrides.erase(first, overrides.end());
  if (arguments.Flag("owner")) return RunForOwner(std::move(arguments), script);

  for (const std::string& word : overrides) {
    if (absl::StrContains(word, '=')) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("expected KEY=VALUE, not ", Quoted(word), "; write ", kExample,
                     ", or with a config's file, shoal train CONFIG -- python train.py"));
  }
  if (script.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("give the script's command: ", kExample));
  }
  ASSIGN_OR_RETURN(const Config given, ParseOverridesAlone(overrides));
  // From this variable a script learns, before it joins, which of its settings will not count.
  const std::string listed =
      nlohmann::json(overrides).dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  setenv("SHOAL_OVERRIDES", listed.c_str(), /*replace=*/1);
  ASSIGN_OR_RETURN(const ScriptJob job, AskScriptForJob(script, given));
  ASSIGN_OR_RETURN(Config config, job.ConfigWith(overrides));
  return Start(std::move(config), std::move(arguments), script, /*owner=*/nullptr);
}

}  // namespace

Command RunScriptCommand() {
  return {.name = "shoal run",
          .summary = "train a script that has its own settings, with no config file",
          .usage = kUsage,
          .takes_more_words = true,
          .flags = WithLaunchFlags(
              {kAllowChangeFlag,
               kRequeueFlag,
               {"owner", "PID", "given by a script that starts a job with itself as the worker"}}),
          .footer = kTrainingExitStatuses,
          .run = Run};
}

}  // namespace shoal::cli
