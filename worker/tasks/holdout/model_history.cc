#include "worker/tasks/holdout/model_history.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/base/files.h"
#include "common/base/status_macros.h"
#include "common/config/file/config_file.h"
#include "worker/io/files/json_file.h"
#include "worker/io/hub/hub.h"

namespace shoal::holdout {
namespace {

namespace fs = std::filesystem;
using Trainings = std::vector<Training>;

constexpr int64_t kMaxIndexBytes = 256 << 20;
// Runs that name each other's models as model.pretrained are followed this far.
constexpr int kMaxAncestors = 16;

// What a run's .job.json and each checkpoint.json say of the job.
struct StoredJob {
  std::string path;
  Training training;
  uint64_t eval_fingerprint = 0;
  std::string model_config;  // The text of its exports' config.json.
  std::string record;        // Empty if the job's exports have none.
};

std::string TextOf(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::string Decoded(const Json& value) {
  std::string bytes;
  return absl::Base64Unescape(TextOf(value), &bytes) ? bytes : "";
}

// Returns nothing unless the file is whole and describes a job that trains a built-in model.
std::optional<StoredJob> ReadStoredJob(const std::string& path) {
  const absl::StatusOr<Json> json = ParseJson(ReadFile(path, kMaxIndexBytes).value_or(""), path);
  if (!json.ok()) return std::nullopt;
  const Json& samples = Member(*json, "train_samples");
  uint64_t train_fingerprint = 0;
  uint64_t eval_fingerprint = 0;
  if (!samples.is_number_integer() || samples <= 0 || samples > INT32_MAX ||
      !absl::SimpleHexAtoi(TextOf(Member(*json, "train_fingerprint")), &train_fingerprint) ||
      !absl::SimpleHexAtoi(TextOf(Member(*json, "eval_fingerprint")), &eval_fingerprint)) {
    return std::nullopt;
  }
  absl::StatusOr<Config> config = ParseStoredConfig(Decoded(Member(*json, "config")), path);
  if (!config.ok() || config->model.is_external()) return std::nullopt;
  const Json& files = Member(*json, "export_files");
  StoredJob job = {path, Training::Of(*config, samples.get<int64_t>(), train_fingerprint),
                   eval_fingerprint, Decoded(Member(files, "config.json")),
                   Decoded(Member(files, kTrainingRecordFile))};
  if (!job.record.empty() && !ParseTrainingRecord(job.record, path).ok()) return std::nullopt;
  job.training.job = *std::move(config);
  return job;
}

std::optional<StoredJob> JobOfNewestCheckpoint(const std::string& run_dir) {
  std::vector<int64_t> steps;
  std::error_code error;
  for (fs::directory_iterator entry(run_dir + "/checkpoints", error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    int64_t step = 0;
    if (absl::SimpleAtoi(absl::StripPrefix(name, "step-"), &step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater());
  for (const int64_t step : steps) {
    if (std::optional<StoredJob> job =
            ReadStoredJob(absl::StrCat(run_dir, "/checkpoints/step-", step, "/checkpoint.json"))) {
      return job;
    }
  }
  return std::nullopt;
}

std::optional<StoredJob> JobOfRun(const fs::path& run_dir) {
  std::optional<StoredJob> job = ReadStoredJob(run_dir / ".job.json");
  return job ? job : JobOfNewestCheckpoint(run_dir);
}

bool HaveSameWeights(const fs::path& first, const fs::path& second) {
  const absl::StatusOr<MappedFile> a = MappedFile::Open(first / "model.safetensors");
  const absl::StatusOr<MappedFile> b = MappedFile::Open(second / "model.safetensors");
  return a.ok() && b.ok() && a->bytes() == b->bytes();
}

// The job that made the export in `folder`: that of the run in which it lies, or else that of
// `likely_run` if it is a copy of that run's model.
std::optional<StoredJob> JobOfExport(const std::string& folder, const std::string& model_config,
                                     const fs::path& likely_run) {
  std::error_code error;
  const fs::path parent = fs::canonical(folder, error).parent_path();
  if (error) return std::nullopt;
  for (const fs::path& run_dir : {parent, parent.parent_path()}) {
    std::optional<StoredJob> job = JobOfRun(run_dir);
    if (job && job->model_config == model_config) return job;
  }
  if (likely_run.empty() || !HaveSameWeights(folder, likely_run / "model")) return std::nullopt;
  return JobOfRun(likely_run);
}

// The kind of data of the model that has this config.json, if a release of Shoal without records
// wrote that. transformers always names its version there, and timm names no dtype.
std::optional<std::string_view> InputOfShoalExport(const Json& fields) {
  if (Member(fields, "dtype") != "float32" || fields.contains("transformers_version")) {
    return std::nullopt;
  }
  const auto is_text_family = [&](const ModelFamily& family) {
    return family.input == Modality::kText && Member(fields, "model_type") == Json(family.name);
  };
  if (std::ranges::none_of(ModelFamilies(), is_text_family)) return "images";
  const Json& names = Member(fields, "architectures");
  const std::string name = names.is_array() && !names.empty() ? TextOf(names.front()) : "";
  if (name.ends_with("ForSequenceClassification")) return "table";
  if (name.ends_with("ForTokenClassification")) return "sentences";
  if (name.ends_with("ForQuestionAnswering")) return "questions";
  if (name.ends_with("ForMaskedLM") || name.ends_with("ForPreTraining")) return "corpus";
  return std::nullopt;
}

absl::StatusOr<Trainings> TrainingsOfModel(ModelFolder& folder, const fs::path& likely_run,
                                           int depth);

absl::StatusOr<Trainings> TrainingsOfJob(const StoredJob& job, int depth) {
  if (!job.record.empty()) return ParseTrainingRecord(job.record, job.path);
  Trainings trainings;
  const std::string& pretrained = job.training.job->model.pretrained;
  if (pretrained.starts_with('/') && depth < kMaxAncestors) {
    LocalFolder folder(pretrained);
    ASSIGN_OR_RETURN(trainings, TrainingsOfModel(folder, "", depth + 1));
  }
  trainings.push_back(job.training);
  return trainings;
}

absl::StatusOr<Trainings> TrainingsOfModel(ModelFolder& folder, const fs::path& likely_run,
                                           int depth) {
  ASSIGN_OR_RETURN(const std::optional<std::string> record, folder.Find(kTrainingRecordFile));
  if (record) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(*record, kMaxTrainingRecordBytes));
    return ParseTrainingRecord(text, *record);
  }
  ASSIGN_OR_RETURN(const std::optional<std::string> path, folder.Find("config.json"));
  if (!path) return Trainings();
  const std::string text = ReadFile(*path, kMaxJsonFileBytes).value_or("");
  const std::optional<std::string_view> kind =
      InputOfShoalExport(ParseJson(text, *path).value_or(Json()));
  if (!kind) return Trainings();
  if (const auto job = JobOfExport(fs::path(*path).parent_path(), text, likely_run)) {
    return TrainingsOfJob(*job, depth);
  }
  return Trainings{{.kind = *kind, .cut = {.max_length = DataConfig().max_length}}};
}

absl::StatusOr<std::unique_ptr<ModelFolder>> OpenPretrained(const Config& config,
                                                            const std::string& revision) {
  return hub::OpenModelFolder(config.model.pretrained, revision, config.Place("model.pretrained"),
                              hub::HubSettingsFromEnvironment());
}

}  // namespace

absl::StatusOr<ModelHistory> ReadModelHistory(const Config& config, const std::string& revision) {
  const bool trains = config.purpose == Purpose::kTrain;
  ModelHistory history;
  if (const auto job = trains ? JobOfNewestCheckpoint(config.output_dir) : std::nullopt) {
    ASSIGN_OR_RETURN(history.trainings, TrainingsOfJob(*job, 0));
    history.resumed = {job->training, job->eval_fingerprint};
  } else if (!config.model.pretrained.empty()) {
    ASSIGN_OR_RETURN(const std::unique_ptr<ModelFolder> folder, OpenPretrained(config, revision));
    // An evaluation's output_dir lies within that of its run.
    const fs::path likely_run = trains ? fs::path() : fs::path(config.output_dir).parent_path();
    ASSIGN_OR_RETURN(history.trainings, TrainingsOfModel(*folder, likely_run, 0));
  }
  return history;
}

absl::Status FetchModelHistory(const Config& config, const std::string& revision) {
  if (config.model.pretrained.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::unique_ptr<ModelFolder> folder, OpenPretrained(config, revision));
  return folder->Find(kTrainingRecordFile).status();
}

}  // namespace shoal::holdout
