#ifndef PS_RUN_RUN_RECORDER_H_
#define PS_RUN_RUN_RECORDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "ps/run/best_model.h"
#include "ps/run/evaluation.h"
#include "ps/run/event_log.h"
#include "ps/run/folder_recorder.h"
#include "ps/run/line_file.h"
#include "ps/run/model_writer.h"

namespace shoal {

// Puts a training job's results into its folder and on its console. docs/outputs.md gives the
// formats.
class RunRecorder : public FolderRecorder {
 public:
  using FolderRecorder::FolderRecorder;

  absl::Status OnResolved(const Config& config, const Manifest& manifest,
                          int64_t total_steps) override;
  absl::Status OnStart(const Position& position) override;
  void OnStep(const StepRecord& record) override;
  absl::Status OnRows(int64_t end, std::string_view predictions) override;
  void OnEvaluation(int64_t step, const Tally& tally, const Scores& scores) override;
  bool WantsWeights(bool last) const override;
  absl::Status OnWeights(int64_t offset, const Payload& values) override;
  absl::Status OnAllWeights() override;
  absl::Status OnFinished(const Position& position, Ending::Cause cause) override;

 private:
  // Null unless the job exports its best model, and has one.
  const BestModel::Entry* best() const;
  absl::Status BeginEvents(int64_t step);
  void ReportVitals(const StepRecord& record);
  absl::Status WriteSummary(const Position& position) const;

  Config config_;
  bool config_is_recorded_ = true;  // A changed one is not, until it has made a step.
  Manifest manifest_;
  int64_t total_steps_ = 0;
  std::optional<LineFile> metrics_;
  std::optional<LineFile> evaluations_;
  std::optional<EventLog> events_;
  double seconds_before_ = 0;  // Of training, up to the last step.
  Evaluation last_evaluation_;
  std::optional<BestModel> best_model_;
  std::optional<int64_t> new_best_step_;  // That of last_evaluation_, until its weights are saved.
  std::optional<ModelWriter> model_;
};

}  // namespace shoal

#endif  // PS_RUN_RUN_RECORDER_H_
