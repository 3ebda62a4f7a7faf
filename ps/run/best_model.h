#ifndef PS_RUN_BEST_MODEL_H_
#define PS_RUN_BEST_MODEL_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/tensors/parameters.h"
#include "ps/checkpoint/background.h"
#include "ps/checkpoint/checkpoint.h"
#include "ps/checkpoint/index.h"
#include "ps/run/best_folder.h"
#include "ps/run/evaluation.h"
#include "ps/run/line_file.h"

namespace shoal::ps {

// The choice of the best model by `train.best_metric`. Of equals the earliest stands. The choice
// goes back with the job: after a return to a checkpoint it is what it was there, so each model
// stays in best/ for as long as a checkpoint names it.
class BestModel {
 public:
  struct Options {
    FolderLocator locate;
    RunIds runs;
    ParameterList parameters;
    std::string weights_file;
    Criterion criterion;
    double patience_threshold = 0;
    int64_t total_steps = 0;
    int64_t eval_interval = 1;
    bool accepts_loss = false;  // The user has allowed the choice to go on without a lost model.
    std::function<void(std::string_view)> print;
  };

  explicit BestModel(Options options) : options_(std::move(options)) {}

  // Sets the choice to what it was at `step`, and removes the models of later steps. If the best
  // model is lost or damaged the result is InvalidArgument. `evaluations` is evaluations.jsonl.
  // `exported_step` is the best step of a run that finished at `step`, and is otherwise 0. Large
  // models are checked in the background, so call again while the result is InProgress().
  absl::Status GoBackTo(int64_t step, const LineFile& evaluations, int64_t exported_step);
  // Takes the model that a finished run exported as the best, whatever it was judged by.
  absl::Status TakeExported(int64_t step);

  const std::optional<BestRecord>& best() const { return best_; }
  // An evaluation whose metric is not a number beats nothing.
  bool IsBeatenBy(const Evaluation& evaluation) const;
  // Counts the evaluations in a row, up to `evaluation` after `step`, that were no gain. A gain
  // beats the best before it by more than the threshold.
  int64_t EvaluationsWithoutGain(int64_t step, const Evaluation& evaluation) const;

  // Makes `model` the best.
  absl::Status Accept(const StagedModel& model, int64_t step, const Evaluation& evaluation);

  // The best model's folder, which is good until the choice changes. The first call checks it, but
  // leaves the weights of a large model to be checked as they are copied.
  absl::StatusOr<const BestFolder*> Folder();
  // The job's outcome if the best model has turned out to have `damage`.
  absl::Status Damaged(const absl::Status& damage) const;

  // What the checkpoint of `step`, which is begun now, is to name.
  BestSoFar NameForCheckpoint(int64_t step);
  // Removes the models that neither are the best nor are named by a checkpoint.
  void Prune();

 private:
  // What a checkpoint says of the choice.
  struct Origin {
    int64_t step = 0;
    bool same_criterion = true;
    std::optional<BestSoFar> best = BestSoFar();
  };

  // Counts the evaluations after the best one, up to that after `step`. It counts by the plan, so
  // that no evaluation which comes again counts twice.
  int64_t EvaluationsSinceBest(int64_t step) const;
  // Reads the newest checkpoint up to `step`. Without one, the origin is the job's start.
  absl::StatusOr<Origin> FindOrigin(const std::string& run_dir, int64_t step) const;
  // Checks the weights only if they are small.
  absl::StatusOr<BestFolder> Open(int64_t step) const;
  // Checks all of a model, and returns InProgress() while that goes on in the background.
  absl::StatusOr<BestRecord> Check(const std::string& run_dir, int64_t step);
  // The step of a model that was better than best_ by `step`; 0 if that step is not known.
  absl::StatusOr<std::optional<int64_t>> FindLostStep(const Origin& origin, int64_t step,
                                                      const LineFile& evaluations) const;
  absl::Status Loss(int64_t step, std::string_view reason) const;

  Options options_;
  Origin origin_;
  std::optional<BestRecord> best_;
  std::optional<BestFolder> folder_;  // The folder of best_, once it has been asked for.
  bool was_exported_ = false;         // A run that has finished exported best_.
  // The model that this process last wrote or checked. No recovery waits for another check of a
  // large one, which is checked on its way to the export anyway.
  int64_t trusted_step_ = 0;
  // The models that an unfinished GoBackTo has passed over, each with its damage if it has any.
  std::map<int64_t, absl::Status> passed_over_;
  Background<absl::StatusOr<BestRecord>> checking_;
  std::map<int64_t, int64_t> named_steps_;  // The best step that each checkpoint names.
  int64_t begun_checkpoint_ = 0;  // The newest checkpoint, which may not have appeared yet.
};

}  // namespace shoal::ps

#endif  // PS_RUN_BEST_MODEL_H_
