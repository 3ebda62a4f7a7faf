#ifndef PS_RUN_RUN_RECORDER_H_
#define PS_RUN_RUN_RECORDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "ps/run/best_model.h"
#include "ps/run/evaluation.h"
#include "ps/run/folder_recorder.h"
#include "ps/run/model_export.h"
#include "ps/run/run_history.h"

namespace shoal::ps {

// Puts a training job's results into its folder and on its console. docs/running.md#outputs gives
// the formats.
class RunRecorder : public FolderRecorder {
 public:
  using FolderRecorder::FolderRecorder;

  absl::Status OnResolved(const Config& config, const Manifest& manifest,
                          int64_t total_steps) override;
  absl::Status OnStart(const Position& position) override;
  void OnTables(const TableMetrics& metrics) override;
  void OnStep(const StepRecord& record) override;
  absl::Status OnRows(int64_t end, std::string_view predictions) override;
  void OnEvaluation(int64_t step, const Tally& tally, const Scores& scores) override;
  bool OutOfPatience() const override;
  bool WantsWeights(bool last) const override;
  absl::Status OnWeights(int64_t offset, const Payload& values) override;
  absl::Status OnBucket(int bucket, const Payload& rows) override;
  absl::Status OnAllWeights() override;
  bool HasBest() const override { return best_model_ && best_model_->best(); }
  absl::StatusOr<Payload> ReadBest(int64_t offset, int64_t count) override;
  absl::Status OnFinished(const Position& position, Ending::Cause cause) override;
  void CatchUp() override;
  void OnEnd(const absl::Status& outcome) override;

  // What the checkpoint of `step`, which is begun now, is to say of the best model.
  std::optional<BestSoFar> NameBest(int64_t step);

 private:
  // Whether evaluations decide which model is exported.
  bool chooses_best() const { return !is_rerun_ && !config_.train.best_metric.empty(); }
  // Whether this start adds to the run's record. A rerun does only if it is of the very same job
  // and its evaluation is of the exported model.
  bool keeps_records() const { return !is_rerun_ || (!directory_.changes_job() && !HasBest()); }

  absl::Status RestoreBest(int64_t step);
  absl::Status RecordJob();
  void RemoveSummary();
  void ReportProcessMetrics(const StepRecord& record);
  // Does nothing if an export is under way.
  absl::Status BeginExport();
  // As BeginExport, for weights that come from the servers.
  absl::Status BeginCollecting();
  absl::Status CompleteExport(const BestFolder* best);
  absl::Status ExportBest();
  absl::Status BestMetricFailure() const;
  absl::Status WriteSummary(const Position& position, Ending::Cause cause) const;
  std::string LastLine(const Position& position, Ending::Cause cause) const;

  Config config_;
  Manifest manifest_;
  int64_t total_steps_ = 0;
  // A job that may differ from the recorded one is not recorded until it has had an effect.
  bool job_is_recorded_ = true;
  bool has_summary_ = false;  // The earlier run's summary is there, since no step has undone it.
  bool is_rerun_ = false;     // The run had finished, and has no step to make.
  bool made_a_step_ = false;
  std::optional<RunHistory> history_;
  double seconds_before_ = 0;  // The training time up to the last step.
  Evaluation last_evaluation_;
  int64_t evaluated_step_ = 0;  // The step of last_evaluation_.
  std::optional<BestModel> best_model_;
  bool best_is_restored_ = false;
  bool awaits_best_weights_ = false;  // The last evaluation is the best, and has no model yet.
  bool best_is_exported_ = false;
  std::vector<int64_t> stored_rows_;     // By table, as the servers last reported them.
  std::vector<int64_t> exported_rows_;   // By table, of the model that was last completed.
  std::unique_ptr<ModelExport> export_;  // The export may read the folder of best_model_.
};

}  // namespace shoal::ps

#endif  // PS_RUN_RUN_RECORDER_H_
