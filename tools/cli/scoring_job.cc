#include "tools/cli/scoring_job.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/files.h"
#include "common/base/folders.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "common/protocol/transport/cluster_file.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/checksums.h"
#include "ps/run/best_folder.h"
#include "ps/run/run_directory.h"
#include "tools/cli/checkpoint_export.h"
#include "tools/cli/launch/launch.h"

namespace shoal::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCopyPrefix = "model-copy-";
constexpr int64_t kMaxSmallFileBytes = 1 << 20;
// A running job may replace its best model while that is being copied.
constexpr int kCopyAttempts = 10;

void RemoveFolder(const fs::path& folder) {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

bool IsInState(const std::string& job_dir, JobState state) {
  const std::optional<ClusterFile> cluster = ReadClusterFile(job_dir);
  return cluster && cluster->state == state;
}

// Returns a path for a copy, which is removed at exit. A failed job exits without unwinding.
std::string PlaceForCopy(const std::string& scoring_dir) {
  struct Removal {
    ~Removal() { RemoveFolder(folder); }
    std::string folder;
  };
  // Commands that were killed have left their copies.
  if (!IsInState(scoring_dir, JobState::kRunning)) {
    for (const std::string& name : ListFolder(scoring_dir).value_or(std::vector<std::string>())) {
      if (name.starts_with(kCopyPrefix)) RemoveFolder(fs::path(scoring_dir) / name);
    }
  }
  static const Removal removal = {absl::StrCat(scoring_dir, "/", kCopyPrefix, getpid())};
  RemoveFolder(removal.folder);
  return removal.folder;
}

// A run that goes on after its end keeps its export, but removes its summary.
bool ExportIsCurrent(const std::string& run_dir) {
  return PathExists(run_dir + "/model/config.json") &&
         (IsInState(run_dir, JobState::kFinished) || PathExists(run_dir + "/summary.json") ||
          ps::CheckpointSteps(run_dir).empty());
}

// The step of the run's best model by its present metric and data. That is the latest in best/,
// unless the newest checkpoint names a later one, which then is lost.
std::optional<int64_t> BestStep(const std::string& run_dir, const ps::Index& run) {
  const ps::Criterion criterion = ps::Criterion::Of(run.config, run.manifest);
  std::optional<int64_t> best;
  if (const std::vector<int64_t> steps = ps::CheckpointSteps(run_dir); !steps.empty()) {
    const absl::StatusOr<ps::Index> saved =
        ps::ReadIndex(ps::CheckpointPath(run_dir, steps.front()));
    if (saved.ok() && saved->best && saved->best->step > 0 &&
        ps::Criterion::Of(saved->config, saved->manifest) == criterion) {
      best = saved->best->step;
    }
  }
  for (const int64_t step : ListSteps(ps::BestsFolder(run_dir)).value_or(std::vector<int64_t>())) {
    const std::string path = ps::BestPath(run_dir, step) + "/evaluation.json";
    const auto record = ps::ParseBestRecord(ReadFile(path, kMaxSmallFileBytes).value_or(""));
    if (record && record->criterion == criterion && record->step == step) {
      return std::max(best.value_or(0), step);
    }
  }
  return best;
}

absl::Status Lost(std::string_view path) {
  return absl::InvalidArgumentError(
      absl::StrCat("the run's best model is lost or damaged (", path,
                   "); `shoal export` gives the model of a checkpoint, for --model"));
}

absl::Status CopyModel(const std::string& source, const Manifest& manifest,
                       const std::string& target) {
  if (!IsDirectory(source)) return Lost(source);
  RemoveFolder(target);
  std::error_code error;
  fs::create_directories(target, error);
  if (!error) fs::copy(source, target, error);
  if (error) {
    return absl::UnavailableError(
        absl::StrCat("cannot copy ", source, " to ", target, ": ", error.message()));
  }
  const absl::StatusOr<std::string> checksums =
      ReadFile(absl::StrCat(target, "/", ps::kChecksumFile), kMaxSmallFileBytes);
  std::vector<std::string> names = {"model.safetensors"};
  for (const auto& [name, content] : manifest.export_files) {
    if (PathExists(absl::StrCat(target, "/", name))) names.push_back(name);
  }
  for (const std::string& name : names) {
    const absl::StatusOr<std::string> line = ps::ChecksumLine(target, name);
    // The best models of earlier releases have no checksums.
    if (!line.ok() || (checksums.ok() && !absl::StrContains(*checksums, *line))) {
      return Lost(absl::StrCat(source, "/", name));
    }
  }
  return absl::OkStatus();
}

// Returns the step of the model that it copied, or nothing if the run has no best model.
absl::StatusOr<std::optional<int64_t>> CopyBestModel(const std::string& run_dir,
                                                     const ps::Index& run,
                                                     const std::string& target) {
  for (int attempt = 1;; ++attempt) {
    const std::optional<int64_t> step = BestStep(run_dir, run);
    if (!step) return std::nullopt;
    const absl::Status copied = CopyModel(ps::BestPath(run_dir, *step), run.manifest, target);
    const bool replaced = BestStep(run_dir, run) != step;
    if (!replaced || attempt == kCopyAttempts) {
      RETURN_IF_ERROR(copied);
      return step;
    }
  }
}

// Whether a training job has been started in `run_dir`, or has left a model there.
bool HoldsRun(const std::string& run_dir) {
  return ReadClusterFile(run_dir) || PathExists(run_dir + "/.job.json") ||
         PathExists(run_dir + "/model/config.json") || !ps::CheckpointSteps(run_dir).empty();
}

// Returns the folder of the run's model, and logs which that is: its export if it is done, else its
// best model so far, else its newest checkpoint. The job may be running. The last two are copied
// into `scoring_dir`, where they stay until this process exits. Call it once in a process.
absl::StatusOr<std::string> ModelOfRun(const std::string& run_dir, const std::string& scoring_dir) {
  if (ExportIsCurrent(run_dir)) {
    Log(absl::StrCat("Scoring the run's export, ", run_dir, "/model"));
    return run_dir + "/model";
  }
  ASSIGN_OR_RETURN(const std::optional<ps::Index> run, ps::EarlierJob(run_dir));
  std::string copy = PlaceForCopy(scoring_dir);
  const std::string_view reason =
      IsInState(run_dir, JobState::kFinished) ? "The run has no export" : "The run is not done";
  if (run) {
    ASSIGN_OR_RETURN(const std::optional<int64_t> step, CopyBestModel(run_dir, *run, copy));
    if (step) {
      Log(absl::StrCat(reason, ", so this scores its best model by ", run->config.train.best_metric,
                       ", of step ", *step));
      return copy;
    }
  }
  if (ps::CheckpointSteps(run_dir).empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the run in ", run_dir, " has no model and no checkpoint yet; let it train on, or name ",
        "another model with --model"));
  }
  RemoveFolder(copy);
  ASSIGN_OR_RETURN(const ps::Index newest, ExportCheckpoint(run_dir, /*step=*/0, copy));
  Log(absl::StrCat(reason, ", so this scores its newest checkpoint, of step ",
                   newest.commit.position.step));
  return copy;
}

// The overrides that select the model for a job whose folder is `scoring_dir`.
absl::StatusOr<std::vector<std::string>> ChooseModel(const Arguments& arguments,
                                                     const Config& config,
                                                     const std::string& scoring_dir) {
  std::string model = arguments.Flag("model").value_or("");
  const std::string run_dir = RunToScore(arguments.positional, config);
  if (model.empty() && HoldsRun(run_dir)) {
    ASSIGN_OR_RETURN(model, ModelOfRun(run_dir, scoring_dir));
  }
  if (model.empty()) {
    const std::string absent = absl::StrCat("there is no model in ", run_dir, "/model");
    if (config.model.pretrained.empty()) {
      return absl::InvalidArgumentError(absent + ", and model.pretrained is not set; give --model");
    }
    Log(absent + ", so this is model.pretrained as it is");
    return std::vector<std::string>();
  }
  if (PathExists(model + "/cluster.json") || PathExists(model + "/checkpoint.json")) {
    return absl::InvalidArgumentError(
        "--model: " + model + " is a run or a checkpoint; give RUN_DIR/model, or use shoal export");
  }
  // An export has its own family, sizes and tokenizer.
  std::vector<std::string> overrides = {"model.pretrained=" + model,
                                        "model.revision=", "model.vocab=", "model.lowercase="};
  if (config.model.family().input == Modality::kText) overrides.emplace_back("model.type=");
  for (const auto& [key, value] : config.model.config) {
    overrides.push_back("model.config." + key + "=");
  }
  // The run's model also names its classes, so it predicts where their file has been left behind.
  const std::string& labels_file = config.data.labels_file;
  if (config.purpose == Purpose::kPredict && !arguments.Flag("model") && !labels_file.empty() &&
      !PathExists(labels_file) && config.origins.at("data.labels") != kCommandLine) {
    overrides.emplace_back("data.labels=");
  }
  return overrides;
}

}  // namespace

std::string RunToScore(std::vector<std::string> words, const Config& config) {
  if (!IsDirectory(words.front())) return config.output_dir;
  const auto sets_folder = [](const std::string& word) { return word.starts_with("output_dir="); };
  words.erase(std::remove_if(words.begin() + 1, words.end(), sets_folder), words.end());
  // This fails only for a folder that has the name of the shipped config which was meant.
  return ConfigOf(words, config.purpose).value_or(config).output_dir;
}

absl::Status RunScoringJob(const Arguments& arguments, std::vector<std::string> words,
                           const Config& config, const std::string& result_path) {
  const bool evaluates = config.purpose == Purpose::kEvaluate;
  const std::string scoring_dir = config.output_dir + (evaluates ? "/eval" : "/predict");
  ASSIGN_OR_RETURN(const std::vector<std::string> model,
                   ChooseModel(arguments, config, scoring_dir));
  words.insert(words.end(), model.begin(), model.end());
  words.push_back("output_dir=" + scoring_dir);
  // A run's folder records the GPU that trained it, and is often scored where there is none.
  if (IsDirectory(words.front()) && config.cluster.device == DeviceKind::kCuda &&
      config.origins.at("cluster.device") != kCommandLine) {
    words.emplace_back("cluster.device=auto");
  }
  ASSIGN_OR_RETURN(Config job, ConfigOf(words, config.purpose));

  Arguments for_server{.flags = arguments.flags};
  for (const char* own : {"input", "model", "output"}) for_server.flags.erase(own);
  for_server.flags.emplace(evaluates ? "evaluate" : "predict", result_path);
  return Launch(std::move(job), for_server);
}

}  // namespace shoal::cli
