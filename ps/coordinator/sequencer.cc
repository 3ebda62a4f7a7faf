#include "ps/coordinator/sequencer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "common/scoring/logged_names.h"
#include "ps/coordinator/decision.h"
#include "ps/coordinator/descriptions.h"

namespace shoal::ps {
namespace {

constexpr double kRecentDecay = 0.95;
// A lease of an evaluation by callback may take any time, and may write files. So another worker
// runs it too only once it has taken much longer than the earlier evaluations.
constexpr absl::Duration kFirstEvaluationPatience = absl::Minutes(1);
constexpr absl::Duration kLeastEvaluationPatience = absl::Seconds(10);
constexpr int kTimesLongestEvaluation = 3;

}  // namespace

Sequencer::Sequencer(Context& context)
    : context_(context),
      last_commit_(context.placement->start),
      ending_{Ending::Cause::kPlan, job_.plan.total_steps()},
      opened_(step()) {
  if (last_commit_.position.last) EndAt({Ending::Cause::kScript, step()});
}

void Sequencer::EndAt(const Ending& ending) {
  // A step that has been dropped cannot be opened again in this term, since shards have its pushes.
  const int64_t last = ending.step <= step() ? step() : std::max(ending.step, opened_);
  if (last >= ending_.step) return;
  ending_ = {ending.cause, last};
  if (opened_ <= last) return;
  // Only steps are open, since an evaluation is opened alone and after the last step opened.
  leases_.Clear();
  undecided_.reset();
  fresh_step_.reset();
  opened_ = last;
}

absl::Status Sequencer::RecordRows() {
  while (unrecorded_rows_ || (unrecorded_rows_ = leases_.TakeNextScores())) {
    const LeaseResult& rows = *unrecorded_rows_;
    RETURN_IF_ERROR(context_.recorder.OnRows(rows.lease.end, rows.scores.predictions));
    scores_.Append(rows.scores);
    unrecorded_rows_.reset();
  }
  return absl::OkStatus();
}

bool Sequencer::ShardsAreReady() const {
  return std::ranges::all_of(context_.placement->slots, [this](PeerId server) {
    const ShardReport& report = context_.roster.Find(server)->report;
    return report.last_commit.position.step == step() && report.sum &&
           (!undecided_ || report.sum->tensor_norms);
  });
}

absl::Status Sequencer::CloseRound() {
  RETURN_IF_ERROR(RecordRows());
  const std::optional<LeaseKind> kind = leases_.FinishedKind();
  if (!kind || (kind == LeaseKind::kTrain && !ShardsAreReady())) return absl::OkStatus();
  const std::optional<LeaseTable::FinishedRound> round = leases_.Finished();
  // The weights are sound, so the job ends with a checkpoint.
  if (absl::Status names = CheckNames(*round); !names.ok()) {
    context_.Conclude(std::move(names));
    return absl::OkStatus();
  }
  if (round->whole.kind == LeaseKind::kEvaluate) {
    CloseEvaluation(*round);
    return absl::OkStatus();
  }
  std::vector<ShardSum> sums;
  sums.reserve(context_.placement->slots.size());
  for (const PeerId server : context_.placement->slots) {
    sums.push_back(*context_.roster.Find(server)->report.sum);
  }
  return CloseStep(*round, sums);
}

absl::Status Sequencer::CheckNames(const LeaseTable::FinishedRound& round) const {
  const bool trains = round.whole.kind == LeaseKind::kTrain;
  const Means& means = trains ? round.logged : scores_.means;
  if (const int most = trains ? kMaxLoggedNames : kMaxEvaluationNames; std::ssize(means) > most) {
    return absl::InvalidArgumentError(absl::StrCat(
        trains ? "job.log was given " : "evaluate returned ", Counted(std::ssize(means), "name"),
        " in ", DescribeRound(round.whole), "; the limit is ", most));
  }
  const std::string& metric = job_.config.train.best_metric;
  if (trains || !job_.manifest.traits.evaluates_by_rows || metric.empty() ||
      means.contains(metric)) {
    return absl::OkStatus();
  }
  const auto quote_name = [](std::string* out, const auto& mean) { *out += Quoted(mean.first); };
  return absl::InvalidArgumentError(
      absl::StrCat(job_.config.Place("train.best_metric"), ": ", Quoted(metric),
                   " is not among the results of evaluate: ",
                   means.empty() ? "it has none" : absl::StrJoin(means, ", ", quote_name)));
}

void Sequencer::CloseEvaluation(const LeaseTable::FinishedRound& round) {
  evaluated_ = round.whole.step;
  longest_evaluation_ = std::max(longest_evaluation_.value_or(absl::ZeroDuration()),
                                 context_.now - evaluation_began_);
  leases_.CloseOldest();
  context_.recorder.OnEvaluation(evaluated_, round.tally, std::exchange(scores_, {}));
  if (round.ends_job) EndAt({Ending::Cause::kScript, evaluated_});
  if (context_.recorder.OutOfPatience()) EndAt({Ending::Cause::kPatience, evaluated_});
}

absl::Status Sequencer::CloseStep(const LeaseTable::FinishedRound& round,
                                  absl::Span<const ShardSum> sums) {
  StepRecord record = Decide(job_.config, job_.plan.total_steps(), last_commit_.position,
                             round.whole.total, round.tally, sums, round.whole.loss_scale);
  record.workers = round.workers;
  record.logged = round.logged;
  record.commit.position.last = round.ends_job;
  record.commit.idle =
      CountIdleness(last_commit_, record.commit.apply ? round.unused_tensors : std::vector<int>());
  if (!AddTrustRatios(job_.config, job_.manifest.parameters, sums, record.commit)) {
    undecided_ = std::move(record);
    return absl::OkStatus();
  }
  undecided_.reset();
  leases_.CloseOldest();
  return CommitStep(std::move(record));
}

absl::Status Sequencer::CommitStep(StepRecord record) {
  const double seconds =
      absl::ToDoubleSeconds(context_.now - std::exchange(timed_since_, context_.now));
  recent_seconds_ = kRecentDecay * recent_seconds_ + seconds;
  recent_steps_ = kRecentDecay * recent_steps_ + 1;
  record.commit.position.seconds += seconds;
  context_.recorder.OnStep(record);
  last_commit_ = record.commit;
  fresh_step_.reset();
  if (last_commit_.position.last) EndAt({Ending::Cause::kScript, step()});

  const Position& position = last_commit_.position;
  const bool never_applied = position.updates == 0 && position.step == ending_.step;
  if (position.skipped_in_a_row < job_.config.train.max_skipped_steps && !never_applied) {
    return absl::OkStatus();
  }
  if (record.empty && position.skipped_in_a_row == 0) {
    return absl::AbortedError(
        job_.config.train.class_weights.is_set()
            ? "no step was applied, because train.class_weights gives a weight of 0 to every class "
              "in those steps; raise a weight, or train for more steps"
            : "no step was applied; give job.backward a count above 0");
  }
  const int64_t skipped = never_applied ? position.step : position.skipped_in_a_row;
  return absl::AbortedError(absl::StrCat(
      "the loss or gradient was not finite in ", Counted(skipped, "step"), " in a row, up to step ",
      position.step, "; lower ", record.overflowed ? "train.loss_scale or " : "",
      "optimizer.lr, or check the weights",
      job_.config.train.precision == Precision::kFp16
          ? "; values over 65504 need a train.precision other than fp16"
          : ""));
}

absl::Status Sequencer::CheckSkippedShare() const {
  const int64_t skipped = last_commit_.position.non_finite_steps;
  const double fraction = job_.config.train.max_skipped_fraction;
  if (skipped <= 1 ||
      static_cast<double>(skipped) <= fraction * static_cast<double>(ending_.step)) {
    return absl::OkStatus();
  }
  return absl::AbortedError(absl::StrCat(
      "the loss or gradient was not finite in ", Counted(skipped, "step"), " up to step ", step(),
      ", which is more than train.max_skipped_fraction (", fraction, ") of the job's ",
      Counted(ending_.step, "step"),
      "; check the data and the loss, lower optimizer.lr, or raise that key to go on"));
}

bool Sequencer::EvaluationDue() const {
  const bool is_last = opened_ >= ending_.step && job_.manifest.eval_samples > 0;
  return (is_last || job_.EvaluatesAfter(opened_)) && evaluated_ < opened_;
}

absl::Duration Sequencer::EvaluationPatience() const {
  if (!job_.manifest.traits.evaluates_by_callback) return absl::ZeroDuration();
  if (!longest_evaluation_) return kFirstEvaluationPatience;
  return std::max(kLeastEvaluationPatience, kTimesLongestEvaluation * *longest_evaluation_);
}

void Sequencer::OpenRounds(bool in_lockstep) {
  while (true) {
    // An evaluation reads exactly one version, so even async steps stop for it.
    if (EvaluationDue()) {
      const int64_t samples = job_.manifest.eval_samples;
      if (leases_.empty()) {
        leases_.Open({context_.term, LeaseKind::kEvaluate, opened_, 0, samples, samples},
                     job_.manifest.eval_lease_rows, EvaluationPatience());
        evaluation_began_ = context_.now;
      }
      return;
    }
    const int64_t staleness = in_lockstep ? 0 : job_.config.cluster.staleness_bound();
    if (opened_ >= ending_.step || opened_ - step() > staleness) return;
    const int64_t samples = job_.plan.StepSize(++opened_);
    const Lease whole{context_.term,
                      LeaseKind::kTrain,
                      opened_,
                      0,
                      samples,
                      samples,
                      LossScaleAt(job_.config, last_commit_.position)};
    if (leases_.empty()) {
      timed_since_ = context_.now;
      fresh_step_ = whole;
    }
    leases_.Open(whole);
  }
}

}  // namespace shoal::ps
