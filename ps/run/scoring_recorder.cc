#include "ps/run/scoring_recorder.h"

#include "absl/strings/str_cat.h"
#include "common/base/folders.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "ps/run/evaluation.h"

namespace shoal::ps {

absl::Status ScoringRecorder::OnResolved(const Config& config, const Manifest& manifest,
                                         int64_t /*total_steps*/) {
  config_ = config;
  manifest_ = manifest;
  if (const std::optional<char> delimiter = TableDelimiterOf(result_path_)) {
    table_.emplace(*delimiter, config.data.label_separator);
  }
  return directory_.WriteJob(config, manifest);
}

absl::Status ScoringRecorder::OnStart(const Position& position) {
  console_.StartFrom(position);
  started_ = true;
  result_.reset();
  RETURN_IF_ERROR(directory_.Locate().status());
  RemovePartialFiles(result_path_);
  ASSIGN_OR_RETURN(AtomicFile result, AtomicFile::Create(result_path_));
  result_.emplace(std::move(result));
  return absl::OkStatus();
}

absl::Status ScoringRecorder::OnRows(int64_t end, std::string_view predictions) {
  console_.ShowRows(end, manifest_.eval_samples);
  if (!table_) return result_->Append(predictions);
  ASSIGN_OR_RETURN(const std::string lines, table_->Format(predictions, end));
  return result_->Append(lines);
}

void ScoringRecorder::OnEvaluation(int64_t /*step*/, const Tally& tally, const Scores& scores) {
  if (config_.purpose == Purpose::kPredict) return;
  const Evaluation evaluation = MakeEvaluation(config_, manifest_, tally, scores);
  console_.Print("eval: " + Describe(config_, manifest_, evaluation));
  evaluation_ = EvaluationFileText(evaluation, scores.confusion);
}

absl::Status ScoringRecorder::OnFinished(const Position& /*position*/, Ending::Cause /*cause*/) {
  RETURN_IF_ERROR(directory_.Locate().status());
  RETURN_IF_ERROR(result_->Append(evaluation_));
  // A sync that failed may have dropped bytes which a second one would not miss, so it is final.
  if (const absl::Status published = result_->Publish(); !published.ok()) {
    return absl::UnavailableError(published.message());
  }
  console_.Print(absl::StrCat("done: ", Counted(manifest_.eval_samples, "row"),
                              "; the result is in ", result_path_));
  return absl::OkStatus();
}

}  // namespace shoal::ps
