#include "ps/coordinator/sequencer.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "common/text.h"
#include "ps/coordinator/decision.h"
#include "ps/coordinator/loss_scale.h"

namespace shoal {
namespace {
constexpr double kRecentDecay = 0.95;
}  // namespace

Sequencer::Sequencer(const Job& job, uint64_t term, const Placement& placement, LeaseTable& leases,
                     Recorder& recorder)
    : job_(job),
      term_(term),
      slots_(placement.slots),
      leases_(leases),
      recorder_(recorder),
      last_commit_(placement.start),
      opened_(step()) {}

absl::Status Sequencer::CloseRound(const Roster& roster, absl::Time now) {
  while (const std::optional<LeaseResult> next = leases_.TakeNextScores()) {
    scores_.Append(next->scores);
    RETURN_IF_ERROR(recorder_.OnRows(next->lease.end, next->scores.predictions));
  }
  const std::optional<LeaseTable::FinishedRound> round = leases_.Finished();
  if (!round) return absl::OkStatus();
  if (round->whole.kind == LeaseKind::kEvaluate) {
    evaluated_ = round->whole.step;
    leases_.CloseOldest();
    recorder_.OnEvaluation(evaluated_, round->tally, std::exchange(scores_, {}));
  } else if (const auto sums = roster.Sums(slots_, step())) {
    return CloseStep(*round, *sums, now);
  }
  return absl::OkStatus();
}

absl::Status Sequencer::CloseStep(const LeaseTable::FinishedRound& round,
                                  absl::Span<const ShardSum> sums, absl::Time now) {
  StepRecord record = Decide(job_.config, job_.plan.total_steps(), last_commit_.position,
                             round.whole.total, round.tally, sums, round.whole.loss_scale);
  record.workers = round.workers;
  record.commit.idle =
      CountIdleness(last_commit_, record.commit.apply ? round.unused_tensors : std::vector<int>());
  if (!AddTrustRatios(job_.config, job_.manifest.parameters, sums, record.commit)) {
    undecided_ = std::move(record);
    return absl::OkStatus();
  }
  undecided_.reset();
  leases_.CloseOldest();
  return CommitStep(std::move(record), now);
}

absl::Status Sequencer::CommitStep(StepRecord record, absl::Time now) {
  const double seconds = absl::ToDoubleSeconds(now - std::exchange(timed_since_, now));
  recent_seconds_ = kRecentDecay * recent_seconds_ + seconds;
  recent_steps_ = kRecentDecay * recent_steps_ + 1;
  record.commit.position.seconds += seconds;
  recorder_.OnStep(record);
  last_commit_ = record.commit;

  const Position& position = last_commit_.position;
  const bool never_applied = position.updates == 0 && position.step == job_.plan.total_steps();
  if (position.skipped_in_a_row < job_.config.train.max_skipped_steps && !never_applied) {
    return absl::OkStatus();
  }
  if (record.empty && position.skipped_in_a_row == 0) {
    return absl::AbortedError("no step was applied; give job.backward a count above 0");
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

void Sequencer::OpenRounds(absl::Time now) {
  while (true) {
    // An evaluation reads exactly one version, so even async steps stop for it.
    if (job_.EvaluatesAfter(opened_) && evaluated_ < opened_) {
      const int64_t samples = job_.manifest.eval_samples;
      if (leases_.empty()) {
        leases_.Open({term_, LeaseKind::kEvaluate, opened_, 0, samples, samples},
                     job_.manifest.eval_lease_rows);
      }
      return;
    }
    if (opened_ >= job_.plan.total_steps() ||
        opened_ - step() > job_.config.cluster.staleness_bound()) {
      return;
    }
    if (leases_.empty()) timed_since_ = now;
    const int64_t samples = job_.plan.StepSize(++opened_);
    leases_.Open({term_, LeaseKind::kTrain, opened_, 0, samples, samples,
                  LossScaleAt(job_.config, last_commit_.position)});
  }
}

}  // namespace shoal
