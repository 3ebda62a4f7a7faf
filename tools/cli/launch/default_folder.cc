#include "tools/cli/launch/default_folder.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <future>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/system_failure.h"
#include "common/protocol/transport/cluster_file.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/run/folder_lock.h"
#include "tools/cli/launch/job_owner.h"
#include "tools/cli/slurm/requeue.h"

namespace shoal::cli {
namespace {

// This file has the id of the Slurm job that last took the folder, and its requeues at that time.
constexpr std::string_view kBatchJobFile = "/.slurm-job";
// A job on another machine counts as dead once it has not renewed its lock for so long.
constexpr absl::Duration kHolderSilence = absl::Seconds(3);

std::string BatchJob() { return EnvironmentVariable("SLURM_JOB_ID"); }

absl::StatusOr<std::vector<std::string>> EarlierFolders(const std::filesystem::path& stem) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(stem.parent_path()));
  const std::string first = stem.filename();
  std::vector<std::string> folders;
  for (const std::string& name : names) {
    int number = 0;
    const bool is_numbered =
        name.starts_with(first + "-") && absl::SimpleAtoi(name.substr(first.size() + 1), &number);
    if (name == first || is_numbered) folders.push_back(stem.parent_path() / name);
  }
  return folders;
}

// Returns those of `folders` that this Slurm job had before it was requeued.
std::vector<std::string> FoldersBeforeRequeue(const std::vector<std::string>& folders) {
  std::vector<std::string> own;
  for (const std::string& folder : folders) {
    const std::pair<std::string, std::string> mark =
        absl::StrSplit(ReadFile(absl::StrCat(folder, kBatchJobFile), 100).value_or(""), ' ');
    // A folder that has been taken since the requeue belongs to another command of the job.
    int requeues = 0;
    if (mark.first == BatchJob() && absl::SimpleAtoi(mark.second, &requeues) &&
        requeues < RequeuesSoFar()) {
      own.push_back(folder);
    }
  }
  return own;
}

bool HasFinished(const std::string& folder) {
  return ReadClusterFile(folder).value_or(ClusterFile()).state == JobState::kFinished;
}

// Whether the folder has a checkpoint of a job that neither runs nor has finished.
bool IsResumable(const std::string& folder) {
  const JobState state = ReadClusterFile(folder).value_or(ClusterFile()).state;
  if (state == JobState::kFinished || ps::CheckpointSteps(folder).empty()) return false;
  return state != JobState::kRunning ||
         !absl::IsAlreadyExists(ps::FolderLock::Take(folder, kHolderSilence).status());
}

absl::Status CheckNoneIsResumable(Config config, const std::vector<std::string>& folders) {
  // The folders are checked side by side, because each check of a running job takes a second.
  std::vector<std::future<bool>> answers;
  for (const std::string& folder : folders) {
    config.output_dir = folder;
    RETURN_IF_ERROR(AwaitAbandonedJob(config));
    answers.push_back(std::async(std::launch::async, IsResumable, folder));
  }
  std::vector<std::string> resumable;
  for (size_t i = 0; i < folders.size(); ++i) {
    if (answers[i].get()) resumable.push_back(folders[i]);
  }
  if (resumable.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "output_dir is not set, and this script has an unfinished run in ",
      absl::StrJoin(resumable, " and in "),
      ", which may have had other data or another model. To resume, set output_dir to that "
      "folder, in the script's config or as in `shoal run output_dir=",
      resumable[0], " -- python ...`; to start anew, set another output_dir or delete the folder"));
}

// Only one of several commands that start at once succeeds in making a folder.
absl::StatusOr<std::string> MakeNewFolder(const std::filesystem::path& stem) {
  RETURN_IF_ERROR(CreateDirectories(stem.parent_path()));
  for (int number = 1;; ++number) {
    std::string folder = number == 1 ? stem.string() : absl::StrCat(stem.string(), "-", number);
    if (mkdir(folder.c_str(), 0777) == 0) return folder;
    if (errno != EEXIST) return SystemFailure(folder, "create", errno);
  }
}

absl::StatusOr<std::string> ChooseFolder(const Config& config, bool requeues) {
  ASSIGN_OR_RETURN(const std::vector<std::string> earlier, EarlierFolders(config.output_dir));
  const std::vector<std::string> own = FoldersBeforeRequeue(earlier);
  // A finished run may be that of an earlier command of the batch script, which it now skips.
  if (!std::ranges::all_of(own, HasFinished)) {
    if (own.size() == 1) return own[0];
    return absl::InvalidArgumentError(absl::StrCat(
        "output_dir is not set, and before its requeue this Slurm job ran the same command in ",
        absl::StrJoin(own, " and "), "; give each of those commands its folder as output_dir"));
  }
  RETURN_IF_ERROR(CheckNoneIsResumable(config, earlier));
  if (own.empty()) RETURN_IF_ERROR(CheckMayBeginWithoutFolder(config, requeues));
  return MakeNewFolder(config.output_dir);
}

}  // namespace

absl::StatusOr<std::string> TakeDefaultFolder(const Config& config, bool requeues) {
  ASSIGN_OR_RETURN(std::string folder, ChooseFolder(config, requeues));
  if (!BatchJob().empty()) {
    RETURN_IF_ERROR(WriteFileAtomically(absl::StrCat(folder, kBatchJobFile),
                                        absl::StrCat(BatchJob(), " ", RequeuesSoFar())));
  }
  return folder;
}

}  // namespace shoal::cli
