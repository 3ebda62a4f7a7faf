#ifndef PS_RUN_SCORING_RECORDER_H_
#define PS_RUN_SCORING_RECORDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "common/base/files.h"
#include "ps/run/folder_recorder.h"
#include "ps/run/prediction_table.h"

namespace shoal::ps {

// Writes the one result of a job that evaluates or predicts: a file that appears whole or not at
// all. Such a job has no steps, and exports nothing.
class ScoringRecorder : public FolderRecorder {
 public:
  ScoringRecorder(const RunDirectory& directory, Console& console, ClusterFile cluster,
                  std::string result_path)
      : FolderRecorder(directory, console, std::move(cluster)),
        result_path_(std::move(result_path)) {}

  absl::Status OnResolved(const Config& config, const Manifest& manifest,
                          int64_t total_steps) override;
  absl::Status OnStart(const Position& position) override;
  absl::Status OnRows(int64_t end, std::string_view predictions) override;
  void OnEvaluation(int64_t step, const Tally& tally, const Scores& scores) override;
  absl::Status OnFinished(const Position& position, Ending::Cause cause) override;

 private:
  std::string result_path_;
  Config config_;
  Manifest manifest_;
  std::optional<AtomicFile> result_;
  std::optional<PredictionTable> table_;  // Set if predictions are written as CSV or TSV.
  std::string evaluation_;                // The scores as JSON, or empty when predicting.
};

}  // namespace shoal::ps

#endif  // PS_RUN_SCORING_RECORDER_H_
