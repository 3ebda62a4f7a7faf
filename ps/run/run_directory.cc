#include "ps/run/run_directory.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "common/config_file/config_file.h"
#include "common/files.h"
#include "common/process/process.h"
#include "common/status_macros.h"
#include "ps/checkpoint/checkpoint.h"

namespace shoal {
namespace {

constexpr std::string_view kConfigHeading = "# The config that Shoal resolved for this run.\n";
constexpr std::string_view kJobFile = ".job.json";
constexpr std::array<std::string_view, 5> kResults = {"metrics.jsonl", "summary.json", "model",
                                                      "checkpoints", "best"};
constexpr int64_t kMaxFileBytes = 256 << 20;
constexpr size_t kCommitDigits = 40;

// Empty if there is none.
std::string_view FirstResult(const std::string& run_dir) {
  // The metrics of a run that failed with nothing else to show do not keep its correction out.
  const bool failed = ReadClusterFile(run_dir).value_or(ClusterFile()).state == JobState::kFailed;
  for (const std::string_view name : kResults) {
    if (failed && name == "metrics.jsonl") continue;
    const std::string path = absl::StrCat(run_dir, "/", name);
    // An empty file is what a run leaves that never finished a step.
    if (PathExists(path) && !ReadFile(path, 0).ok()) return name;
  }
  return "";
}

absl::Status Refusal(const Config& config, std::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat(config.Place("output_dir"), ": ", reason));
}

// A process that was killed a moment ago holds its lock until the kernel has freed its memory.
bool TakeLock(const Descriptor& lock) {
  for (int attempt = 0; attempt < 20; ++attempt) {
    if (flock(lock.number(), LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) {
      Log("WARNING: output_dir is on a file system without locks; see that no other run uses it");
      return true;
    }
    absl::SleepFor(absl::Milliseconds(50));
  }
  return false;
}

absl::Status CheckChanges(Config earlier, const Config& config,
                          const std::vector<std::string>& allowed) {
  // The earlier run has pinned a branch or tag to its commit, and that stays.
  if (config.model.revision.size() != kCommitDigits) earlier.model.revision = config.model.revision;
  std::vector<std::string> changes;
  std::string flags;
  for (const auto& [key, before, after] : ResultDifferences(earlier, config)) {
    if (std::ranges::count(allowed, key) > 0) continue;
    changes.push_back(absl::StrCat(key, " is ", before, " rather than ", after));
    absl::StrAppend(&flags, " --allow-change ", key);
  }
  if (changes.empty()) return absl::OkStatus();
  return Refusal(config, absl::StrCat(config.output_dir, " holds another job, whose ",
                                      absl::StrJoin(changes, ", and "),
                                      "; choose another folder, or go on with", flags));
}

}  // namespace

absl::StatusOr<std::optional<Index>> EarlierJob(const std::string& run_dir) {
  if (FirstResult(run_dir).empty()) return std::nullopt;
  const std::string path = absl::StrCat(run_dir, "/", kJobFile);
  absl::StatusOr<Index> index = ParseIndex(ReadFile(path, kMaxFileBytes).value_or(""), path);
  // Checkpoints may have been copied here by themselves.
  for (const int64_t step : CheckpointSteps(run_dir)) {
    if (absl::IsDataLoss(index.status())) index = ReadIndex(CheckpointPath(run_dir, step));
  }
  if (index.ok()) return *std::move(index);
  if (absl::IsDataLoss(index.status())) return std::nullopt;
  return absl::InvalidArgumentError(index.status().message());
}

absl::StatusOr<RunDirectory> RunDirectory::Claim(const Config& config,
                                                 const std::vector<std::string>& allowed_changes) {
  const std::string& path = config.output_dir;
  if (const absl::Status made = CreateDirectories(path); !made.ok()) {
    return Refusal(config, made.message());
  }
  absl::StatusOr<Descriptor> lock = Descriptor::Open(path + "/.lock", O_RDWR | O_CREAT);
  if (!lock.ok()) return Refusal(config, lock.status().message());
  if (!TakeLock(*lock)) return Refusal(config, path + " is in use by a running job");
  RunDirectory directory(config, *std::move(lock));

  ASSIGN_OR_RETURN(std::optional<Index> earlier, EarlierJob(path));
  if (earlier && config.purpose != Purpose::kTrain) {
    return Refusal(config, path + " holds a training run; choose another folder");
  }
  std::string_view foreign = earlier ? "" : FirstResult(path);
  if (const std::string own = directory.Path("config.yaml");
      PathExists(own) && !ReadFile(own, kMaxFileBytes).value_or("").starts_with(kConfigHeading)) {
    foreign = "config.yaml";
  }
  if (!foreign.empty()) {
    return Refusal(
        config, absl::StrCat(path, " holds ", foreign,
                             " that Shoal did not write, or cannot read; choose another folder"));
  }
  if (const auto cluster = ReadClusterFile(path)) directory.earlier_state_ = cluster->state;
  if (earlier) {
    directory.config_ = WithResolvedKeysOf(earlier->config, config);
    // A wire that only follows another key's change is no change of its own.
    if (!config.cluster.wire) earlier->config.cluster.wire = directory.config_.cluster.wire;
    RETURN_IF_ERROR(CheckChanges(earlier->config, directory.config_, allowed_changes));
    directory.changes_job_ = !allowed_changes.empty();
    if (PathExists(directory.Path("model")) && CheckpointSteps(path).empty() &&
        directory.earlier_state_ != JobState::kRunning && !directory.IsDone()) {
      return Refusal(config, path +
                                 " holds a model but no checkpoint to go on from; choose another "
                                 "folder, and give that model as model.pretrained");
    }
    if (config.model.pretrained != earlier->config.model.pretrained ||
        config.model.revision.size() == kCommitDigits) {
      earlier->manifest.revision.clear();
    }
    directory.earlier_manifest_ = std::move(earlier->manifest);
  }
  RETURN_IF_ERROR(CreateDirectories(directory.Path("logs")));
  return directory;
}

bool RunDirectory::IsDone() const {
  return earlier_state_ == JobState::kFinished && !changes_job_ && PathExists(Path("model"));
}

std::string RunDirectory::Path(std::string_view name) const {
  return absl::StrCat(path(), "/", name);
}

absl::Status RunDirectory::WriteJob(const Config& config, const Manifest& manifest) const {
  RETURN_IF_ERROR(WriteFileAtomically(Path(kJobFile), IndexJson({config, manifest})));
  return WriteFileAtomically(Path("config.yaml"), absl::StrCat(kConfigHeading, ConfigYaml(config)));
}

}  // namespace shoal
