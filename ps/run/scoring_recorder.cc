#include "ps/run/scoring_recorder.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/text.h"
#include "ps/run/evaluation.h"

namespace shoal {
namespace {

// Those that AtomicFile left beside `path` in a process that was killed.
void RemovePartialFiles(const std::filesystem::path& path) {
  const std::string prefix = path.filename().string() + ".partial-";
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path.parent_path(), error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) {
      std::filesystem::remove(*entry, error);
    }
  }
}

}  // namespace

absl::Status ScoringRecorder::OnResolved(const Config& config, const Manifest& manifest,
                                         int64_t /*total_steps*/) {
  config_ = config;
  rows_ = manifest.eval_samples;
  return directory_.WriteJob(config, manifest);
}

absl::Status ScoringRecorder::OnStart(const Position& position) {
  console_.StartFrom(position);
  started_ = true;
  result_.reset();
  RemovePartialFiles(result_path_);
  ASSIGN_OR_RETURN(AtomicFile result, AtomicFile::Create(result_path_));
  result_.emplace(std::move(result));
  return absl::OkStatus();
}

absl::Status ScoringRecorder::OnRows(int64_t end, std::string_view predictions) {
  console_.ShowRows(end, rows_);
  return result_->Append(predictions);
}

void ScoringRecorder::OnEvaluation(int64_t /*step*/, const Tally& tally, const Scores& scores) {
  if (config_.purpose == Purpose::kPredict) return;
  const Evaluation evaluation = MakeEvaluation(config_, rows_, tally, scores);
  console_.Say("eval: " + Describe(config_, evaluation));
  evaluation_ = evaluation.dump(2) + "\n";
}

absl::Status ScoringRecorder::OnFinished(const Position& /*position*/, Ending::Cause /*cause*/) {
  RETURN_IF_ERROR(result_->Append(evaluation_));
  RETURN_IF_ERROR(result_->Publish());
  console_.Say(absl::StrCat("done: ", Counted(rows_, "row"), "; the result is in ", result_path_));
  return absl::OkStatus();
}

}  // namespace shoal
