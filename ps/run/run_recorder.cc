#include "ps/run/run_recorder.h"

#include <cstdio>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "common/files.h"
#include "common/json_depth.h"
#include "common/monitor/vitals.h"
#include "common/process/process.h"
#include "common/status_macros.h"
#include "common/text.h"

namespace shoal {
namespace {

using Json = nlohmann::ordered_json;

double UnixSeconds() { return absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()); }

// The whole number under `key` in one of our own lines.
std::optional<int64_t> Field(std::string_view line, const char* key) {
  const Json json = ParseOrderedJson(line);
  const auto found = json.find(key);
  if (found == json.end() || !found->is_number_integer()) return std::nullopt;
  return found->get<int64_t>();
}

// Opens `file` if need be, and drops the lines of steps after `step`.
absl::Status Rewind(std::optional<LineFile>& file, const std::string& path, int64_t step) {
  if (!file) {
    ASSIGN_OR_RETURN(file, LineFile::Open(path));
  }
  return file->DropFromEnd(
      [step](std::string_view line) { return Field(line, "step").value_or(step + 1) <= step; });
}

// From the file, which has each applied step once, whatever was resumed or replayed.
Json StalenessHistogram(const std::string& metrics_path) {
  std::map<int64_t, int64_t> counts;
  std::ifstream metrics(metrics_path);
  for (std::string line; std::getline(metrics, line);) {
    if (const auto staleness = Field(line, "staleness")) ++counts[*staleness];
  }
  Json histogram = Json::object();
  for (const auto& [staleness, steps] : counts) histogram[absl::StrCat(staleness)] = steps;
  return histogram;
}

}  // namespace

absl::Status RunRecorder::OnResolved(const Config& config, const Manifest& manifest,
                                     int64_t total_steps) {
  config_ = config;
  manifest_ = manifest;
  total_steps_ = total_steps;
  if (!config.train.best_metric.empty()) best_model_.emplace(config, manifest, total_steps);
  config_is_recorded_ = !directory_.changes_job();
  return config_is_recorded_ ? directory_.WriteJob(config, manifest) : absl::OkStatus();
}

absl::Status RunRecorder::OnStart(const Position& position) {
  if (position.step > total_steps_) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the run is at step ", position.step, ", past the ", Counted(total_steps_, "step"),
        " of this config; `shoal export --step` gives the model of an earlier checkpoint"));
  }
  console_.StartFrom(position);
  started_ = true;
  model_.reset();
  new_best_step_.reset();
  if (position.step < total_steps_) std::remove(directory_.Path("summary.json").c_str());
  RETURN_IF_ERROR(Rewind(metrics_, directory_.Path("metrics.jsonl"), position.step));
  RETURN_IF_ERROR(Rewind(evaluations_, directory_.Path("evaluations.jsonl"), position.step - 1));
  WarnOnFailure(BeginEvents(position.step));
  SetVital(Vital::kStep, static_cast<double>(position.step));
  seconds_before_ = position.seconds;
  return absl::OkStatus();
}

// The evaluation after `step` will come again, so that step is voided too, and its line repeated.
// A folder without events gets all the lines.
absl::Status RunRecorder::BeginEvents(int64_t step) {
  const std::string folder = directory_.Path("tensorboard");
  const int64_t first_step = IsDirectory(folder) ? step : 0;
  events_.reset();
  ASSIGN_OR_RETURN(events_, EventLog::Begin(folder, first_step, UnixSeconds()));
  for (const auto& [section, file] :
       {std::pair("train", &*metrics_), std::pair("eval", &*evaluations_)}) {
    std::ifstream lines(file->path());
    for (std::string text; std::getline(lines, text);) {
      if (Field(text, "step").value_or(-1) < first_step) continue;
      const Json line = ParseOrderedJson(text);
      if (line.value("time", Json()).is_number()) RETURN_IF_ERROR(events_->Add(section, line));
    }
  }
  return absl::OkStatus();
}

void RunRecorder::ReportVitals(const StepRecord& record) {
  const Position& position = record.commit.position;
  const double seconds = position.seconds - std::exchange(seconds_before_, position.seconds);
  const auto samples = static_cast<double>(record.samples);
  SetVital(Vital::kStep, static_cast<double>(position.step));
  SetVital(Vital::kLoss, record.loss);
  SetVital(Vital::kLearningRate, record.commit.lr);
  SetVital(Vital::kGradientNorm, record.grad_norm);
  SetVital(Vital::kStaleness, static_cast<double>(record.staleness));
  if (seconds > 0) SetVital(Vital::kSamplesPerSecond, samples / seconds);
  AddToVital(Vital::kSamples, samples);
}

void RunRecorder::OnStep(const StepRecord& record) {
  if (!std::exchange(config_is_recorded_, true)) {
    WarnOnFailure(directory_.WriteJob(config_, manifest_));
  }
  const int64_t step = record.commit.position.step;
  if (record.empty) return console_.Say(absl::StrCat("step ", step, " skipped: its count is 0"));
  if (record.overflowed) {
    return console_.Say(absl::StrCat("step ", step,
                                     " skipped: fp16 overflowed; the loss scale is now ",
                                     absl::StrFormat("%.10g", record.commit.position.loss_scale)));
  }
  if (!record.commit.apply) {
    return console_.Say(absl::StrCat("step ", step, " skipped: not finite (loss ", record.loss,
                                     ", gradient norm ", record.grad_norm, ")"));
  }
  console_.ShowStep(record, total_steps_);
  Json line = {{"step", step},
               {"loss", record.loss},
               {"lr", record.commit.lr},
               {"grad_norm", record.grad_norm},
               {"samples", record.samples},
               {"workers", record.workers},
               {"staleness", record.staleness},
               {"time", UnixSeconds()}};
  if (config_.train.precision == Precision::kFp16) line["loss_scale"] = record.loss_scale;
  WarnOnFailure(metrics_->Append(line.dump() + "\n"));
  if (events_) WarnOnFailure(events_->Add("train", line));
  ReportVitals(record);
}

absl::Status RunRecorder::OnRows(int64_t end, std::string_view /*predictions*/) {
  if (!config_.model.is_external()) console_.ShowRows(end, manifest_.eval_samples);
  return absl::OkStatus();
}

void RunRecorder::OnEvaluation(int64_t step, const Tally& tally, const Scores& scores) {
  last_evaluation_ = MakeEvaluation(config_, manifest_.eval_samples, tally, scores);
  if (best_model_ && best_model_->IsBeatenBy(last_evaluation_)) new_best_step_ = step;
  console_.Say(absl::StrCat("eval after step ", step, ": ", Describe(config_, last_evaluation_),
                            new_best_step_ ? "; the best so far" : ""));
  Json line = {{"step", step}};
  line.update(last_evaluation_);
  line["time"] = UnixSeconds();
  WarnOnFailure(evaluations_->Append(line.dump() + "\n"));
  if (events_) WarnOnFailure(events_->Add("eval", line));
}

const BestModel::Entry* RunRecorder::best() const {
  return best_model_ && best_model_->best() ? &*best_model_->best() : nullptr;
}

bool RunRecorder::WantsWeights(bool last) const {
  return last ? best() == nullptr : new_best_step_.has_value();
}

absl::Status RunRecorder::OnWeights(int64_t offset, const Payload& values) {
  if (!model_) {
    const std::string folder =
        new_best_step_ ? best_model_->FolderOf(*new_best_step_) : directory_.Path("model");
    ASSIGN_OR_RETURN(ModelWriter model, ModelWriter::Create(folder, manifest_));
    model_.emplace(std::move(model));
  }
  return model_->Write(offset, values.As<float>());
}

absl::Status RunRecorder::OnAllWeights() {
  RETURN_IF_ERROR(model_->Publish());
  model_.reset();
  const std::optional<int64_t> step = std::exchange(new_best_step_, std::nullopt);
  return step ? best_model_->Accept({*step, last_evaluation_}) : absl::OkStatus();
}

absl::Status RunRecorder::OnFinished(const Position& position, Ending::Cause /*cause*/) {
  if (best() != nullptr) {
    ASSIGN_OR_RETURN(ModelWriter model, ModelWriter::Create(directory_.Path("model"), manifest_));
    RETURN_IF_ERROR(model.CopyWeightsFrom(best_model_->FolderOf(best()->step)));
    RETURN_IF_ERROR(model.Publish());
    console_.Say(absl::StrCat("exporting the model of step ", best()->step, ", the best by ",
                              config_.train.best_metric));
  } else if (best_model_) {
    console_.Say(absl::StrCat("WARNING: ", config_.train.best_metric,
                              " was never a number, so the last model is exported"));
  }
  RETURN_IF_ERROR(metrics_->Append(""));
  RETURN_IF_ERROR(evaluations_->Append(""));
  RETURN_IF_ERROR(WriteSummary(position));
  const int64_t skipped = position.step - position.updates;
  console_.Say(absl::StrFormat(
      "done: %s%s in %.1f s, %.1f samples/s; the model is in %s", Counted(position.updates, "step"),
      skipped > 0 ? absl::StrCat(" (and ", skipped, " skipped)") : "", position.seconds,
      static_cast<double>(position.samples) / position.seconds, directory_.Path("model")));
  return absl::OkStatus();
}

absl::Status RunRecorder::WriteSummary(const Position& position) const {
  const Json summary = {
      {"steps", position.updates},
      {"skipped_steps", position.step - position.updates},
      {"samples", position.samples},
      {"seconds", position.seconds},
      {"samples_per_second", static_cast<double>(position.samples) / position.seconds},
      {"staleness_histogram", StalenessHistogram(metrics_->path())},
      {"parameters", manifest_.parameters.total_size()},
      {"precision", NameOf(*config_.train.precision)},
      {"hardware",
       {{"servers", cluster_.servers.size()}, {"workers", most_workers_}, {"devices", hardware_}}},
      {"versions", {{"shoal", kVersion}, {"compiler", __VERSION__}}},
      {"best_step", best() != nullptr ? Json(best()->step) : Json()},
      {"eval", best() != nullptr ? best()->evaluation : last_evaluation_}};
  return WriteFileAtomically(directory_.Path("summary.json"),
                             summary.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace shoal
