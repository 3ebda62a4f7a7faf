#include "tools/cli/slurm/requeue.h"

#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/base/files.h"
#include "common/base/process/address.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/run/run_directory.h"
#include "tools/cli/slurm/scontrol.h"

namespace shoal::cli {
namespace {

constexpr int kMaxRequeuesWithoutCheckpoint = 8;

// Whether `path` would be made on the file system from which the job was submitted, which every
// node sees.
bool IsBesideSubmission(const std::string& path) {
  std::error_code error;
  std::filesystem::path existing = std::filesystem::absolute(path, error);
  while (existing.has_relative_path() && !PathExists(existing)) existing = existing.parent_path();
  struct stat ours = {};
  struct stat submission = {};
  return stat(existing.c_str(), &ours) == 0 &&
         stat(EnvironmentVariable("SLURM_SUBMIT_DIR").c_str(), &submission) == 0 &&
         ours.st_dev == submission.st_dev;
}

absl::StatusOr<Config> WithoutEdits(Config config, const std::vector<std::string>& allowed) {
  ASSIGN_OR_RETURN(std::optional<ps::Index> earlier, ps::EarlierJob(config.output_dir));
  if (!earlier) return config;
  Config& own = earlier->config;
  std::vector<std::string> edited;
  for (const ConfigDifference& difference :
       ResultDifferences(own, WithResolvedKeysOf(own, config))) {
    const std::string& key = difference.key;
    const auto origin = config.origins.find(key);
    // A requeue does not change the command line, and the run pins a revision by itself.
    const bool commanded = origin != config.origins.end() && origin->second == kCommandLine;
    if (commanded || key == "model.revision" || std::ranges::count(allowed, key) > 0) continue;
    edited.push_back(key);
  }
  if (edited.empty()) return config;
  Log(absl::StrCat("the job was requeued, and its config now differs in ",
                   absl::StrJoin(edited, ", "), "; going on with ", config.output_dir,
                   "/config.yaml"));
  own.output_dir = config.output_dir;
  for (const auto& [key, origin] : config.origins) {
    if (origin == kCommandLine) own.origins[key] = origin;
  }
  return std::move(own);
}

}  // namespace

int RequeuesSoFar() {
  int count = 0;
  return absl::SimpleAtoi(EnvironmentVariable("SLURM_RESTART_COUNT"), &count) ? count : 0;
}

absl::Status CheckMayBeginWithoutFolder(const Config& config, bool requeues) {
  // Without --requeue this may be a later command of the batch script, which has not run yet.
  if (RequeuesSoFar() == 0 || (!requeues && IsBesideSubmission(config.output_dir))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      config.Place("output_dir"), ": the job was requeued, but ", MachineName(), " has no ",
      config.output_dir,
      ", so it would start from the beginning; put the run's folder there, on a shared file "
      "system, or undo a change of this key. To start anew, submit the job again"));
}

absl::StatusOr<Config> ConfigForBatchJob(Config config,
                                         const std::vector<std::string>& allowed_changes,
                                         bool requeues) {
  if (RequeuesSoFar() > 0 && PathExists(config.output_dir)) {
    return WithoutEdits(std::move(config), allowed_changes);
  }
  RETURN_IF_ERROR(CheckMayBeginWithoutFolder(config, requeues));
  // The folder shows the next start that nothing was left behind, even if nothing is trained now.
  // The first server reports a folder that cannot be made.
  CreateDirectories(config.output_dir).IgnoreError();
  return config;
}

absl::Status Requeue(const std::string& run_dir) {
  if (RequeuesSoFar() < kMaxRequeuesWithoutCheckpoint || !ps::CheckpointSteps(run_dir).empty()) {
    return RequeueOwnJob();
  }
  return absl::DeadlineExceededError(
      absl::StrCat("the job has been requeued ", RequeuesSoFar(),
                   " times and has no checkpoint yet; run `shoal prepare` first, or raise --time"));
}

std::jthread RequeueOnEarlySignal(const std::string& run_dir) {
  CatchStopSignals();
  return std::jthread([run_dir](const std::stop_token& stop) {
    while (StopSignal() == 0 && !stop.stop_requested()) absl::SleepFor(absl::Milliseconds(20));
    const int signal = StopSignal();
    if (signal == 0) return;
    Log("stopped before any new step");
    const absl::Status requeued = signal == SIGUSR1 ? Requeue(run_dir) : absl::OkStatus();
    std::_Exit(requeued.ok() ? 128 + signal : Conclude(requeued));
  });
}

}  // namespace shoal::cli
