#include "ps/run/run_directory.h"

#include <algorithm>
#include <array>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/config/file/keys.h"
#include "common/config/file/run_config.h"
#include "common/config/file/table_keys.h"

namespace shoal::ps {
namespace {

constexpr std::string_view kJobFile = ".job.json";
constexpr std::array<std::string_view, 5> kResults = {"metrics.jsonl", "summary.json", "model",
                                                      "checkpoints", "best"};
constexpr int64_t kMaxFileBytes = 256 << 20;
constexpr size_t kCommitDigits = 40;

// A run that never finished a step leaves an empty file, and one that could not write a result
// leaves a folder with at most the beginnings of one.
bool HasContent(const std::string& path) {
  if (!IsDirectory(path)) return PathExists(path) && !ReadFile(path, 0).ok();
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(path);
  return !names.ok() || std::ranges::any_of(*names, [](const std::string& name) {
    return !name.starts_with(".writing") && !absl::StrContains(name, ".partial-");
  });
}

// A file that is absent or unreadable counts as empty, unless that may pass.
absl::StatusOr<std::string> ContentOf(const std::string& path) {
  absl::StatusOr<std::string> content = ReadFile(path, kMaxFileBytes);
  if (content.ok() || absl::IsResourceExhausted(content.status())) return content;
  return std::string();
}

absl::Status WriteIfChanged(const std::string& path, const std::string& content) {
  ASSIGN_OR_RETURN(const std::string before, ContentOf(path));
  return before == content ? absl::OkStatus() : WriteFileAtomically(path, content);
}

// The name of a result that the folder holds, or empty if it has none.
std::string_view FirstResult(const std::string& run_dir) {
  // The metrics of a run that failed with nothing else to show do not keep its correction out.
  const bool failed = ReadClusterFile(run_dir).value_or(ClusterFile()).state == JobState::kFailed;
  for (const std::string_view name : kResults) {
    if (failed && name == "metrics.jsonl") continue;
    if (HasContent(absl::StrCat(run_dir, "/", name))) return name;
  }
  return "";
}

absl::Status Refusal(const Config& config, std::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat(config.Place("output_dir"), ": ", reason));
}

absl::StatusOr<std::unique_ptr<FolderLock>> CreateAndLock(const Config& config) {
  // The wait must end well before `shoal train` gives up on a silent first server.
  const double silence_s = std::clamp(config.cluster.server_timeout_s / 3, 3.0, 10.0);
  absl::Status status = CreateDirectories(config.output_dir);
  if (status.ok()) {
    auto lock = FolderLock::Take(config.output_dir, absl::Seconds(silence_s));
    if (lock.ok()) return lock;
    status = lock.status();
  }
  if (absl::IsResourceExhausted(status) || absl::IsCancelled(status)) return status;
  return Refusal(config, status.message());
}

// The runs whose checkpoints `job` may go on from: its own, and any other of the very same job
// whose checkpoints have been copied here.
absl::StatusOr<RunIds> RunsOfCheckpoints(const Index& job, const Config& config) {
  RunIds runs = job.runs;
  ASSIGN_OR_RETURN(const std::vector<int64_t> steps,
                   ListSteps(CheckpointsFolder(config.output_dir)));
  for (const int64_t step : steps) {
    const std::string path = CheckpointPath(config.output_dir, step);
    const absl::StatusOr<Index> saved = ReadIndex(path);
    if (absl::IsResourceExhausted(saved.status())) return saved.status();
    // The archive deals with a checkpoint that cannot be read, if it comes to need it.
    if (!saved.ok() || AreOfOneRun(saved->runs, runs)) continue;
    const std::vector<ConfigDifference> differences = ResultDifferences(saved->config, job.config);
    if (differences.empty() && saved->manifest.parameters == job.manifest.parameters &&
        saved->manifest.base_checksum == job.manifest.base_checksum &&
        saved->manifest.train_samples == job.manifest.train_samples &&
        saved->manifest.train_fingerprint == job.manifest.train_fingerprint) {
      runs.insert(saved->runs.begin(), saved->runs.end());
      continue;
    }
    std::string difference = "model or data differs";
    if (!differences.empty()) {
      const auto& [key, theirs, ours] = differences.front();
      difference = absl::StrCat(key, " is ", theirs, " rather than ", ours);
    }
    return Refusal(config, absl::StrCat(path, " is of another run, whose ", difference,
                                        "; move it away, or into a new folder to go on with it"));
  }
  return runs;
}

uint64_t NewRunId() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>(1)(device);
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

// What a checkpoint holds of a table has a meaning only with the seed and the optimizer that it was
// written under, so no flag allows a change of these.
absl::Status CheckTablesCanGoOn(const Index& earlier, const Config& config) {
  if (earlier.manifest.parameters.tables().empty()) return absl::OkStatus();
  const TableOptimizer optimizer = config.tables.OptimizerBeside(config.optimizer);
  std::string reason;
  if (config.seed != earlier.config.seed) {
    reason = absl::StrCat("whose untrained rows follow from seed ", earlier.config.seed,
                          " rather than ", config.seed, "; keep that seed");
  } else if (optimizer != earlier.table_optimizer()) {
    const std::string_view name = NameOf(earlier.table_optimizer());
    reason = absl::StrCat("whose rows have the state of ", name, " rather than ", NameOf(optimizer),
                          "; set tables.optimizer to ", name);
  } else {
    return absl::OkStatus();
  }
  return Refusal(config, absl::StrCat(config.output_dir, " holds a job with tables, ", reason,
                                      ", or choose another folder"));
}

}  // namespace

absl::StatusOr<std::optional<Index>> EarlierJob(const std::string& run_dir) {
  if (FirstResult(run_dir).empty()) return std::nullopt;
  const std::string path = absl::StrCat(run_dir, "/", kJobFile);
  ASSIGN_OR_RETURN(const std::string json, ContentOf(path));
  absl::StatusOr<Index> index = ParseIndex(json, path);
  // Checkpoints may have been copied here by themselves.
  for (const int64_t step : CheckpointSteps(run_dir)) {
    if (absl::IsDataLoss(index.status())) index = ReadIndex(CheckpointPath(run_dir, step));
  }
  if (index.ok()) return *std::move(index);
  if (absl::IsDataLoss(index.status())) return std::nullopt;
  if (absl::IsResourceExhausted(index.status())) return index.status();
  return absl::InvalidArgumentError(index.status().message());
}

absl::StatusOr<RunDirectory> RunDirectory::Claim(const Config& config,
                                                 const std::vector<std::string>& allowed_changes) {
  const std::string& path = config.output_dir;
  ASSIGN_OR_RETURN(std::unique_ptr<FolderLock> lock, CreateAndLock(config));
  RunDirectory directory(config, std::move(lock));

  ASSIGN_OR_RETURN(std::optional<Index> earlier, EarlierJob(path));
  if (earlier && config.purpose != Purpose::kTrain) {
    return Refusal(config, path + " holds a training run; choose another folder");
  }
  std::string_view foreign = earlier ? "" : FirstResult(path);
  ASSIGN_OR_RETURN(const std::string yaml, ContentOf(directory.Path("config.yaml")));
  if (PathExists(directory.Path("config.yaml")) && !yaml.starts_with(kRunConfigHeading)) {
    foreign = "config.yaml";
  }
  if (!foreign.empty()) {
    return Refusal(
        config, absl::StrCat(path, " holds ", foreign,
                             " that Shoal did not write, or cannot read; choose another folder"));
  }
  if (const auto cluster = ReadClusterFile(path)) directory.earlier_state_ = cluster->state;
  if (earlier) {
    directory.allowed_changes_ = allowed_changes;
    RETURN_IF_ERROR(directory.GoOnWith(*std::move(earlier), config));
  } else {
    directory.runs_ = {NewRunId()};
  }
  RETURN_IF_ERROR(CreateDirectories(directory.Path("logs")));
  return directory;
}

absl::Status RunDirectory::GoOnWith(Index earlier, const Config& config) {
  ASSIGN_OR_RETURN(runs_, RunsOfCheckpoints(earlier, config));
  config_ = WithResolvedKeysOf(earlier.config, config);
  RETURN_IF_ERROR(CheckTablesCanGoOn(earlier, config_));
  RETURN_IF_ERROR(CheckChanges(earlier.config, config_, allowed_changes_));
  for (const auto& [key, before, after] : ResultDifferences(earlier.config, config_)) {
    changed_keys_.push_back(key);
  }
  ASSIGN_OR_RETURN(const std::string summary, ContentOf(Path(kSummaryFile)));
  finished_ = ParseSummary(summary);
  if (config.model.pretrained != earlier.config.model.pretrained ||
      config.model.revision.size() == kCommitDigits) {
    earlier.manifest.revision.clear();
  }
  earlier_manifest_ = std::move(earlier.manifest);
  if (HasModel() && CheckpointSteps(path()).empty() && earlier_state_ != JobState::kRunning &&
      !IsDone()) {
    return Refusal(config, path() +
                               " holds a model but no checkpoint to go on from; choose another "
                               "folder, and give that model as model.pretrained");
  }
  return absl::OkStatus();
}

std::optional<Ending> RunDirectory::earlier_ending() const {
  if (!finished_) return std::nullopt;
  // The length of a plan follows from many keys and from the data.
  const bool may_go_on = finished_->ending.cause == Ending::Cause::kPlan
                             ? changes_job()
                             : AnyKeyAlters(changed_keys_, &ChangeScope::length);
  return may_go_on ? std::nullopt : std::optional(finished_->ending);
}

bool RunDirectory::MayChange(std::string_view key) const {
  return std::ranges::count(allowed_changes_, key) > 0;
}

bool RunDirectory::Changes(std::string_view key) const {
  return std::ranges::count(changed_keys_, key) > 0;
}

bool RunDirectory::IsDone() const {
  return earlier_state_ == JobState::kFinished && !changes_job() && HasModel();
}

bool RunDirectory::HasModel() const {
  return earlier_manifest_ && PathExists(Path("model/" + earlier_manifest_->weights_file));
}

std::string RunDirectory::Path(std::string_view name) const {
  return absl::StrCat(path(), "/", name);
}

absl::Status RunDirectory::WriteJob(const Config& config, const Manifest& manifest) const {
  ASSIGN_OR_RETURN(const std::string folder, Locate());
  RETURN_IF_ERROR(WriteIfChanged(absl::StrCat(folder, "/", kJobFile),
                                 IndexJson({config, manifest, Commit(), runs_})));
  return WriteIfChanged(folder + "/config.yaml",
                        absl::StrCat(kRunConfigHeading, "\n", ConfigYaml(config)));
}

}  // namespace shoal::ps
