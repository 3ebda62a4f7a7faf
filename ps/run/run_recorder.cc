#include "ps/run/run_recorder.h"

#include <array>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "common/base/files.h"
#include "common/base/monitor/process_metrics.h"
#include "common/base/process/process.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/protocol/step_plan.h"
#include "ps/run/export_room.h"
#include "ps/run/rate_jump.h"
#include "ps/run/summary.h"

namespace shoal::ps {
namespace {

using Json = nlohmann::ordered_json;

}  // namespace

absl::Status RunRecorder::OnResolved(const Config& config, const Manifest& manifest,
                                     int64_t total_steps) {
  // A job that could never be exported is refused before any training is spent on it.
  const int copies = config.train.best_metric.empty() ? 1 : 2;
  RETURN_IF_ERROR(CheckExportCanFit(directory_.path(), manifest.parameters, copies));
  config_ = config;
  manifest_ = manifest;
  total_steps_ = total_steps;
  ASSIGN_OR_RETURN(const StepPlan plan, StepPlan::Create(config, manifest.train_samples));
  best_model_.emplace(BestModel::Options{
      .locate = directory_.Locator(),
      .runs = directory_.runs(),
      .parameters = manifest.parameters,
      .weights_file = manifest.weights_file,
      .criterion = Criterion::Of(config, manifest),
      .patience_threshold = config.train.patience_threshold,
      .total_steps = total_steps,
      .eval_interval = config.train.eval_every_steps.value_or(plan.steps_per_epoch()),
      .accepts_loss = directory_.MayChange("train.best_metric"),
      .print = [this](std::string_view line) { console_.Print(line); }});
  has_summary_ = directory_.finished().has_value();
  job_is_recorded_ = false;
  if (directory_.changes_job() || has_summary_) return absl::OkStatus();
  absl::Status recorded = RecordJob();
  // The earlier record is of the same job, and will do until there is room.
  if (absl::IsResourceExhausted(recorded) && directory_.earlier_manifest()) return absl::OkStatus();
  return recorded;
}

absl::Status RunRecorder::RecordJob() {
  if (!job_is_recorded_) RETURN_IF_ERROR(directory_.WriteJob(config_, manifest_));
  job_is_recorded_ = true;
  return absl::OkStatus();
}

void RunRecorder::CatchUp() {
  FolderRecorder::CatchUp();
  if (made_a_step_) WarnOnFailure(RecordJob());
}

absl::Status RunRecorder::OnStart(const Position& position) {
  const int64_t step = position.step;
  if (step > total_steps_) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the run is at step ", step, ", past the ", Counted(total_steps_, "step"),
        " of this config; `shoal export --step` gives the model of an earlier checkpoint"));
  }
  ASSIGN_OR_RETURN(const std::string run_dir, directory_.Locate());
  export_.reset();
  awaits_best_weights_ = best_is_exported_ = false;
  const bool at_earlier_end = has_summary_ && directory_.finished()->ending.step == step;
  is_rerun_ = at_earlier_end && (step == total_steps_ || directory_.earlier_ending());
  // The model is the earlier run's, so the files that describe it are too.
  if (is_rerun_ && directory_.changes_job()) {
    manifest_.export_files = directory_.earlier_manifest()->export_files;
  }
  if (!history_) {
    ASSIGN_OR_RETURN(history_, RunHistory::Open(run_dir));
  }
  RETURN_IF_ERROR(RestoreBest(step));
  if (!at_earlier_end) RemoveSummary();
  if (keeps_records()) {
    RETURN_IF_ERROR(history_->GoBackTo(step));
    WarnOnFailure(history_->BeginEvents(run_dir, step));
  }
  if (!started_ && !is_rerun_ && step > 0 && directory_.Changes("model.pretrained")) {
    console_.Print(
        absl::StrCat("the weights are those of step ", step,
                     "; to start from the new model.pretrained, choose another output_dir"));
  }
  if (!started_ && !is_rerun_ && step > 0 && directory_.changes_job()) {
    const absl::StatusOr<Index> saved = ReadIndex(CheckpointPath(run_dir, step));
    const std::optional<std::string> jump =
        saved.ok() ? DescribeRateJump(*saved, config_.optimizer, total_steps_) : std::nullopt;
    if (jump) console_.Print(*jump);
  }
  console_.StartFrom(position);
  started_ = !is_rerun_;
  SetProcessMetric(ProcessMetric::kStep, static_cast<double>(step));
  seconds_before_ = position.seconds;
  return absl::OkStatus();
}

absl::Status RunRecorder::RestoreBest(int64_t step) {
  const std::optional<FinishedRun>& finished = directory_.finished();
  const int64_t exported = has_summary_ && finished->ending.step == step ? finished->best_step : 0;
  best_is_restored_ = false;
  if (is_rerun_ && exported > 0) return best_model_->TakeExported(exported);
  if (!chooses_best()) return absl::OkStatus();
  RETURN_IF_ERROR(best_model_->GoBackTo(step, history_->evaluations(), exported));
  best_is_restored_ = true;
  return absl::OkStatus();
}

std::optional<BestSoFar> RunRecorder::NameBest(int64_t step) {
  return best_is_restored_ ? std::optional(best_model_->NameForCheckpoint(step)) : std::nullopt;
}

void RunRecorder::RemoveSummary() {
  has_summary_ = false;
  if (const absl::StatusOr<std::string> run_dir = directory_.Locate(); run_dir.ok()) {
    std::remove(absl::StrCat(*run_dir, "/", kSummaryFile).c_str());
  }
}

void RunRecorder::ReportProcessMetrics(const StepRecord& record) {
  const Position& position = record.commit.position;
  const double seconds = position.seconds - std::exchange(seconds_before_, position.seconds);
  const auto samples = static_cast<double>(record.samples);
  SetProcessMetric(ProcessMetric::kStep, static_cast<double>(position.step));
  SetProcessMetric(ProcessMetric::kLoss, record.loss);
  SetProcessMetric(ProcessMetric::kLearningRate, record.commit.lr);
  SetProcessMetric(ProcessMetric::kGradientNorm, record.grad_norm);
  SetProcessMetric(ProcessMetric::kStaleness, static_cast<double>(record.staleness));
  if (seconds > 0) SetProcessMetric(ProcessMetric::kSamplesPerSecond, samples / seconds);
  AddToProcessMetric(ProcessMetric::kSamples, samples);
}

void RunRecorder::OnTables(const TableMetrics& metrics) {
  FolderRecorder::OnTables(metrics);
  stored_rows_.clear();
  for (const TableMetrics::Entry& table : metrics.tables) stored_rows_.push_back(table.rows);
}

void RunRecorder::OnStep(const StepRecord& record) {
  if (!directory_.lock().IsHeld()) return;
  if (has_summary_) RemoveSummary();
  if (!std::exchange(made_a_step_, true)) WarnOnFailure(RecordJob());
  const int64_t step = record.commit.position.step;
  if (record.empty) {
    const std::string_view cause =
        config_.train.class_weights.is_set()
            ? "train.class_weights gives each of its classes a weight of 0"
            : "its count is 0";
    return console_.Print(absl::StrCat("step ", step, " skipped: ", cause));
  }
  if (record.overflowed) {
    return console_.Print(
        absl::StrCat("step ", step, " skipped: fp16 overflowed; the loss scale is now ",
                     absl::StrFormat("%.10g", record.commit.position.loss_scale)));
  }
  if (!record.commit.apply) {
    return console_.Print(absl::StrCat("step ", step, " skipped: not finite (loss ", record.loss,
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
  for (const auto& [name, mean] : record.logged) {
    if (mean.count > 0) line.emplace(Printable(name), mean.value());
  }
  WarnOnFailure(history_->AddStep(line));
  ReportProcessMetrics(record);
}

absl::Status RunRecorder::OnRows(int64_t end, std::string_view /*predictions*/) {
  console_.ShowRows(end, manifest_.eval_samples);
  return absl::OkStatus();
}

void RunRecorder::OnEvaluation(int64_t step, const Tally& tally, const Scores& scores) {
  last_evaluation_ = MakeEvaluation(config_, manifest_, tally, scores);
  evaluated_step_ = step;
  awaits_best_weights_ = chooses_best() && best_model_->IsBeatenBy(last_evaluation_);
  console_.Print(absl::StrCat("eval after step ", step, ": ",
                              Describe(config_, manifest_, last_evaluation_),
                              awaits_best_weights_ ? "; the best so far" : ""));
  if (!keeps_records() || !directory_.lock().IsHeld()) return;
  Json line = {{"step", step}};
  line.update(last_evaluation_);
  line["step"] = step;  // A script may have given one of its results this name.
  line["time"] = UnixSeconds();
  WarnOnFailure(history_->AddEvaluation(line));
}

bool RunRecorder::OutOfPatience() const {
  const std::optional<int64_t> patience = config_.train.patience;
  return patience && chooses_best() &&
         best_model_->EvaluationsWithoutGain(evaluated_step_, last_evaluation_) >= *patience;
}

bool RunRecorder::WantsWeights(bool last) const {
  return last ? !HasBest() && !chooses_best() : awaits_best_weights_;
}

absl::Status RunRecorder::BeginExport() {
  if (export_) return absl::OkStatus();
  using enum ModelExport::Destination;
  ASSIGN_OR_RETURN(export_, ModelExport::Begin(awaits_best_weights_ ? kStagedBest : kModelFolder,
                                               directory_.Locator(), manifest_, config_.seed));
  return absl::OkStatus();
}

absl::Status RunRecorder::BeginCollecting() {
  if (export_) return absl::OkStatus();
  RETURN_IF_ERROR(BeginExport());
  // A lack of room must show with the first weights, or each new try would fetch all tables again.
  absl::Status room = CheckRoomWithSpools(export_->folder(), manifest_.parameters, stored_rows_,
                                          /*are_spooled=*/false);
  if (!room.ok()) export_.reset();
  return room;
}

absl::Status RunRecorder::CompleteExport(const BestFolder* best) {
  absl::Status status = export_->Complete(best);
  if (status == InProgress()) return status;
  const std::unique_ptr<ModelExport> ended = std::move(export_);
  RETURN_IF_ERROR(status);
  exported_rows_ = ended->writer().exported_rows();
  if (!awaits_best_weights_) return absl::OkStatus();
  RETURN_IF_ERROR(best_model_->Accept(ended->staged(), evaluated_step_, last_evaluation_));
  awaits_best_weights_ = false;
  return absl::OkStatus();
}

absl::Status RunRecorder::OnWeights(int64_t offset, const Payload& values) {
  RETURN_IF_ERROR(BeginCollecting());
  absl::Status status = export_->writer().Write(offset, values.As<float>());
  if (!status.ok()) export_.reset();
  return status;
}

absl::Status RunRecorder::OnBucket(int bucket, const Payload& rows) {
  RETURN_IF_ERROR(BeginCollecting());
  absl::Status status = export_->writer().WriteBucket(bucket, rows);
  if (!status.ok()) export_.reset();
  return status;
}

absl::Status RunRecorder::OnAllWeights() {
  return export_ ? CompleteExport(/*best=*/nullptr) : absl::InternalError("no weights have come");
}

absl::StatusOr<Payload> RunRecorder::ReadBest(int64_t offset, int64_t count) {
  ASSIGN_OR_RETURN(const BestFolder* folder, best_model_->Folder());
  const auto values = std::make_shared_for_overwrite<float[]>(count);
  RETURN_IF_ERROR(folder->weights.Read(offset, absl::MakeSpan(values.get(), count)));
  return Payload(values, absl::MakeConstSpan(values.get(), count));
}

absl::Status RunRecorder::ExportBest() {
  ASSIGN_OR_RETURN(const BestFolder* folder, best_model_->Folder());
  RETURN_IF_ERROR(BeginExport());
  const absl::Status copied = CompleteExport(folder);
  RETURN_IF_ERROR(absl::IsDataLoss(copied) ? best_model_->Damaged(copied) : copied);
  best_is_exported_ = true;
  const BestRecord& best = *best_model_->best();
  console_.Print(absl::StrCat("exporting the model of step ", best.step, ", the best by ",
                              best.criterion.metric));
  return absl::OkStatus();
}

absl::Status RunRecorder::BestMetricFailure() const {
  return absl::AbortedError(absl::StrCat(
      config_.Place("train.best_metric"), ": ", Quoted(config_.train.best_metric),
      " was never a number, so there is no best model; the last evaluation gave ",
      Describe(config_, manifest_, last_evaluation_), ". `shoal export` writes the last model"));
}

absl::Status RunRecorder::OnFinished(const Position& position, Ending::Cause cause) {
  if (chooses_best() && !HasBest()) return BestMetricFailure();
  if (HasBest() && !best_is_exported_) RETURN_IF_ERROR(ExportBest());
  if (is_rerun_) cause = directory_.finished()->ending.cause;
  if (keeps_records()) {
    RETURN_IF_ERROR(RecordJob());
    RETURN_IF_ERROR(history_->Flush());
    RETURN_IF_ERROR(WriteSummary(position, cause));
  }
  console_.Print(LastLine(position, cause));
  return absl::OkStatus();
}

void RunRecorder::OnEnd(const absl::Status& outcome) {
  export_.reset();
  if (best_is_restored_) best_model_->Prune();
  if (made_a_step_ && directory_.lock().IsHeld()) history_->Flush().IgnoreError();
  FolderRecorder::OnEnd(outcome);
}

std::string RunRecorder::LastLine(const Position& position, Ending::Cause cause) const {
  constexpr std::array<std::string_view, 4> kEarlyEnds = {"", "; ended early by train.patience",
                                                          "; ended early by job.stop()",
                                                          "; ended early by shoal stop --finish"};
  const std::string_view early_end = kEarlyEnds[static_cast<int>(cause)];
  const std::string place = "; the model is in " + directory_.Path("model");
  if (has_summary_) {
    return absl::StrCat("nothing was trained: the run had already finished at step ", position.step,
                        early_end, place,
                        ". To start anew, choose another output_dir or delete this one");
  }
  const int64_t skipped = position.step - position.updates;
  return absl::StrFormat("done: %s%s in %.1f s, %.1f samples/s%s%s%s",
                         Counted(position.updates, "step"),
                         skipped > 0 ? absl::StrCat(" (and ", skipped, " skipped)") : "",
                         position.seconds, static_cast<double>(position.samples) / position.seconds,
                         made_a_step_ ? "" : ", all before this start", early_end, place);
}

absl::Status RunRecorder::WriteSummary(const Position& position, Ending::Cause cause) const {
  ASSIGN_OR_RETURN(const Json histogram, history_->StalenessHistogram());
  const std::optional<BestRecord>& best = best_model_->best();
  Json summary = {
      {"steps", position.updates},
      {"skipped_steps", position.step - position.updates},
      {"ended_by", CauseName(cause)},
      {"samples", position.samples},
      {"seconds", position.seconds},
      {"samples_per_second", static_cast<double>(position.samples) / position.seconds},
      {"staleness_histogram", histogram},
      {"parameters", manifest_.parameters.total_size()},
      {"precision", NameOf(*config_.train.precision)},
      {"hardware",
       {{"servers", cluster_.servers.size()}, {"workers", most_workers_}, {"devices", hardware_}}},
      {"versions", {{"shoal", kVersion}, {"compiler", __VERSION__}}},
      {"best_step", best ? Json(best->step) : Json()},
      {"eval", best ? best->evaluation : last_evaluation_}};
  for (size_t index = 0; index < exported_rows_.size(); ++index) {
    const TableSpec& table = manifest_.parameters.tables()[index];
    summary["tables"].push_back(
        {{"name", table.name}, {"rows", exported_rows_[index]}, {"width", table.width}});
    if (exported_rows_[index] > 0 || table.frozen) continue;
    console_.Print(absl::StrCat("WARNING: table ", Printable(table.name), " has no row: its ids ",
                                "were not trained on, stayed below min_count, or have expired"));
  }
  ASSIGN_OR_RETURN(const std::string run_dir, directory_.Locate());
  return WriteFileAtomically(absl::StrCat(run_dir, "/", kSummaryFile),
                             summary.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace shoal::ps
