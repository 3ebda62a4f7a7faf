#include "ps/run/best_model.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_cat.h"
#include "common/base/folders.h"
#include "common/base/json_depth.h"
#include "common/base/status_macros.h"

namespace shoal::ps {
namespace {

constexpr std::string_view kWayToGoOn =
    "put it back from a copy, or give --allow-change train.best_metric to choose among the models "
    "that are left and those to come";
constexpr std::string_view kWayToExportAgain =
    "the run had finished, and its model/ is as it was; put the best model back from a copy, or "
    "choose another output_dir to train anew";

}  // namespace

absl::StatusOr<BestModel::Origin> BestModel::FindOrigin(const std::string& run_dir,
                                                        int64_t step) const {
  ASSIGN_OR_RETURN(const std::vector<int64_t> steps, ListSteps(CheckpointsFolder(run_dir)));
  for (const int64_t saved : steps) {
    if (saved > step) continue;
    const absl::StatusOr<Index> index = ReadIndex(CheckpointPath(run_dir, saved));
    if (absl::IsDataLoss(index.status())) continue;
    RETURN_IF_ERROR(index.status());
    if (!AreOfOneRun(index->runs, options_.runs)) continue;
    if (Criterion::Of(index->config, index->manifest) != options_.criterion) {
      return Origin{.step = saved, .same_criterion = false};
    }
    return Origin{.step = saved, .best = index->best};
  }
  return Origin();
}

absl::StatusOr<BestFolder> BestModel::Open(int64_t step) const {
  ASSIGN_OR_RETURN(const std::string run_dir, options_.locate());
  ASSIGN_OR_RETURN(BestFolder folder,
                   BestFolder::Open(run_dir, step, options_.parameters, options_.weights_file));
  if (!MayHaveLargeFiles(options_.parameters)) RETURN_IF_ERROR(folder.CheckWeights());
  if (AreOfOneRun(folder.record.runs, options_.runs)) return folder;
  return absl::DataLossError(BestPath(run_dir, step) + " is another run's");
}

absl::StatusOr<BestRecord> BestModel::Check(const std::string& run_dir, int64_t step) {
  if (!MayHaveLargeFiles(options_.parameters) || step == trusted_step_) {
    ASSIGN_OR_RETURN(BestFolder folder, Open(step));
    return std::move(folder.record);
  }
  const auto check = [this, step](const std::stop_token& stop) -> absl::StatusOr<BestRecord> {
    ASSIGN_OR_RETURN(BestFolder folder, Open(step));
    RETURN_IF_ERROR(folder.CheckWeights(stop));
    return std::move(folder.record);
  };
  return checking_.Poll(BestPath(run_dir, step), check);
}

absl::Status BestModel::GoBackTo(int64_t step, const LineFile& evaluations, int64_t exported_step) {
  ASSIGN_OR_RETURN(const std::string run_dir, options_.locate());
  ASSIGN_OR_RETURN(Origin origin, FindOrigin(run_dir, step));
  // A checkpoint that names no best may have had its best replaced by a later one, which stands.
  const int64_t last = origin.best ? std::max(step, origin.best->step) : options_.total_steps;
  ASSIGN_OR_RETURN(const std::vector<int64_t> kept, ListSteps(BestsFolder(run_dir)));
  best_.reset();
  folder_.reset();
  was_exported_ = false;
  for (const int64_t candidate : kept) {
    if (candidate > last || best_ || passed_over_.contains(candidate)) continue;
    absl::StatusOr<BestRecord> record = Check(run_dir, candidate);
    if (!record.ok() && !absl::IsDataLoss(record.status())) return record.status();
    if (record.ok() && record->criterion == options_.criterion) {
      best_ = *std::move(record);
    } else {
      passed_over_[candidate] = record.status();
    }
  }
  checking_.Cancel();
  trusted_step_ = best_ ? best_->step : 0;
  std::map<int64_t, absl::Status> faults = std::exchange(passed_over_, {});

  ASSIGN_OR_RETURN(std::optional<int64_t> lost, FindLostStep(origin, step, evaluations));
  if (origin.same_criterion && exported_step > (best_ ? best_->step : 0)) lost = exported_step;
  if (lost && !options_.accepts_loss) {
    absl::Status fault = faults[*lost];
    if (fault.ok() && *lost > 0) fault = Open(*lost).status();
    return Loss(*lost, absl::IsDataLoss(fault) ? std::string(fault.message())
                                               : BestsFolder(run_dir) + " does not have it");
  }
  if (lost || (!origin.same_criterion && !best_)) {
    options_.print(absl::StrCat(lost ? "the best model is lost"
                                     : "train.best_metric, its settings or its data have changed",
                                ", so the choice starts again from step ",
                                best_ ? best_->step : step));
    origin.best = BestSoFar();
  }
  origin_ = origin;
  for (const int64_t candidate : kept) {
    if (candidate > last) RetireFolder(BestPath(run_dir, candidate));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<int64_t>> BestModel::FindLostStep(const Origin& origin, int64_t step,
                                                               const LineFile& evaluations) const {
  const Criterion& criterion = options_.criterion;
  std::optional<int64_t> lost;
  std::optional<double> standing = best_ ? std::optional(best_->value()) : std::nullopt;
  const auto consider = [&](int64_t evaluated, double value) {
    if (standing && !criterion.Beats(value, *standing)) return;
    lost = evaluated;
    standing = value;
  };
  if (origin.best && origin.best->step > 0) consider(origin.best->step, origin.best->value);

  // The evaluations that the checkpoint does not speak for are known from their lines.
  const int64_t first = origin.best ? origin.step : best_ ? best_->step : 0;
  bool has_lines = false;
  RETURN_IF_ERROR(evaluations.ForEachLine([&](std::string_view text) {
    const Evaluation line = ParseOrderedJson(text);
    const auto found = line.find("step");
    if (found == line.end() || !found->is_number_integer()) return;
    has_lines = true;
    const auto evaluated = found->get<int64_t>();
    const std::optional<double> value = criterion.ValueIn(line);
    if (value && first <= evaluated && evaluated < step) consider(evaluated, *value);
  }));
  if (!origin.best && !best_ && !has_lines && step > options_.eval_interval) lost = 0;
  return lost;
}

absl::Status BestModel::Loss(int64_t step, std::string_view reason) const {
  return absl::InvalidArgumentError(absl::StrCat(
      "the run's best model", step > 0 ? absl::StrCat(", of step ", step, ",") : "",
      " is lost or damaged (", reason, "); ", was_exported_ ? kWayToExportAgain : kWayToGoOn));
}

absl::Status BestModel::Damaged(const absl::Status& damage) const {
  return Loss(best_->step, damage.message());
}

absl::Status BestModel::TakeExported(int64_t step) {
  was_exported_ = true;
  absl::StatusOr<BestFolder> folder = Open(step);
  if (absl::IsDataLoss(folder.status())) return Loss(step, folder.status().message());
  RETURN_IF_ERROR(folder.status());
  best_ = folder->record;
  folder_ = *std::move(folder);
  return absl::OkStatus();
}

bool BestModel::IsBeatenBy(const Evaluation& evaluation) const {
  const std::optional<double> value = options_.criterion.ValueIn(evaluation);
  return value && (!best_ || options_.criterion.Beats(*value, best_->value()));
}

int64_t BestModel::EvaluationsSinceBest(int64_t step) const {
  const auto planned_after = [&](int64_t earlier) {
    return std::max<int64_t>(0, step / options_.eval_interval - earlier / options_.eval_interval);
  };
  const int64_t best_step = best_ ? best_->step : 0;
  if (!origin_.best || best_step >= origin_.step) return planned_after(best_step);
  // The interval may have been another before the checkpoint.
  return origin_.best->evaluations_since + planned_after(origin_.step - 1);
}

int64_t BestModel::EvaluationsWithoutGain(int64_t step, const Evaluation& evaluation) const {
  if (!best_) return IsBeatenBy(evaluation) ? 0 : EvaluationsSinceBest(step);
  const bool gains =
      IsBeatenBy(evaluation) && std::abs(*options_.criterion.ValueIn(evaluation) - best_->value()) >
                                    options_.patience_threshold;
  return gains ? 0 : best_->evaluations_without_gain + EvaluationsSinceBest(step);
}

absl::Status BestModel::Accept(const StagedModel& model, int64_t step,
                               const Evaluation& evaluation) {
  ASSIGN_OR_RETURN(const std::string run_dir, options_.locate());
  BestRecord record{step, options_.criterion, evaluation, options_.runs,
                    EvaluationsWithoutGain(step, evaluation)};
  RETURN_IF_ERROR(PublishBest(model, run_dir, record));
  best_ = std::move(record);
  trusted_step_ = step;
  folder_.reset();
  Prune();
  return absl::OkStatus();
}

absl::StatusOr<const BestFolder*> BestModel::Folder() {
  if (!best_) return absl::InternalError("no best model is kept");
  if (!folder_) {
    absl::StatusOr<BestFolder> folder = Open(best_->step);
    if (absl::IsDataLoss(folder.status())) return Damaged(folder.status());
    ASSIGN_OR_RETURN(folder_, std::move(folder));
  }
  return &*folder_;
}

BestSoFar BestModel::NameForCheckpoint(int64_t step) {
  const BestSoFar best = {best_ ? best_->step : 0, best_ ? best_->value() : 0,
                          EvaluationsSinceBest(step - 1)};
  Prune();
  begun_checkpoint_ = step;
  named_steps_[step] = best.step;
  return best;
}

void BestModel::Prune() {
  const absl::StatusOr<std::string> run_dir = options_.locate();
  if (!run_dir.ok() || !best_) return;
  absl::StatusOr<std::vector<int64_t>> checkpoints = ListSteps(CheckpointsFolder(*run_dir));
  if (!checkpoints.ok()) return;
  if (begun_checkpoint_ > 0) checkpoints->push_back(begun_checkpoint_);
  std::set<int64_t> needed = {best_->step};
  for (const int64_t saved : *checkpoints) {
    if (!named_steps_.contains(saved)) {
      const absl::StatusOr<Index> index = ReadIndex(CheckpointPath(*run_dir, saved));
      if (!index.ok() && !absl::IsDataLoss(index.status())) return;
      named_steps_[saved] = index.ok() && index->best ? index->best->step : 0;
    }
    needed.insert(named_steps_[saved]);
  }
  for (const int64_t step : ListSteps(BestsFolder(*run_dir)).value_or(std::vector<int64_t>())) {
    if (!needed.contains(step)) RetireFolder(BestPath(*run_dir, step));
  }
}

}  // namespace shoal::ps
