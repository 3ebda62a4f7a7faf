#ifndef PS_COORDINATOR_SEQUENCER_H_
#define PS_COORDINATOR_SEQUENCER_H_

#include <cstdint>
#include <optional>

#include "ps/coordinator/context.h"

namespace shoal::ps {

// Walks through one term's steps and evaluations in order: opens each round once weights that are
// new enough have been decided, and decides or records it when its results are in.
class Sequencer {
 public:
  // `context` must have its job and the placement of the term.
  explicit Sequencer(Context& context);

  // Closes the oldest round if it is complete. Fails after too many skipped steps in a row, or with
  // the recorder's failure, after which it may be called again.
  absl::Status CloseRound();
  // With `in_lockstep`, even an async job opens a step only once the one before it is applied.
  void OpenRounds(bool in_lockstep);

  // Makes the job finish as `ending` says, unless it finishes earlier anyway. If that step has
  // been applied, the rounds that are open are dropped; else they are finished.
  void EndAt(const Ending& ending);
  const Ending& ending() const { return ending_; }
  // Fails if so many steps were not finite that the model is not the one that the job describes.
  absl::Status CheckSkippedShare() const;

  // The next step, if it is open and all its leases read the weights that the last commit left.
  const std::optional<Lease>& fresh_step() const { return fresh_step_; }

  const Commit& last_commit() const { return last_commit_; }
  // The next commit, while it waits for LAMB's norms.
  std::optional<Commit> proposal() const {
    return undecided_ ? std::optional(undecided_->commit) : std::nullopt;
  }
  // The last step that was followed by its evaluation, or -1.
  int64_t evaluated() const { return evaluated_; }
  bool done() const { return step() >= ending_.step && !EvaluationDue() && leases_.empty(); }
  // The mean time of the last few steps, or 0 before the first.
  double seconds_per_step() const {
    return recent_steps_ > 0 ? recent_seconds_ / recent_steps_ : 0;
  }

 private:
  int64_t step() const { return last_commit_.position.step; }
  // Whether the last step that was opened must be evaluated before anything else is opened.
  bool EvaluationDue() const;
  absl::Duration EvaluationPatience() const;
  absl::Status RecordRows();
  // Whether every shard has reported all that the next commit needs of it.
  bool ShardsAreReady() const;
  // Checks what no single lease can show of the names that a script has given in `round`.
  absl::Status CheckNames(const LeaseTable::FinishedRound& round) const;
  void CloseEvaluation(const LeaseTable::FinishedRound& round);
  absl::Status CloseStep(const LeaseTable::FinishedRound& round, absl::Span<const ShardSum> sums);
  absl::Status CommitStep(StepRecord record);

  Context& context_;
  const Job& job_ = *context_.job;
  LeaseTable& leases_ = context_.leases;

  Commit last_commit_;
  Ending ending_;
  std::optional<Lease> fresh_step_;
  std::optional<StepRecord> undecided_;
  int64_t opened_;  // The last step opened.
  int64_t evaluated_ = -1;
  Scores scores_;  // The scores so far of the evaluation under way.
  std::optional<LeaseResult> unrecorded_rows_;
  absl::Time evaluation_began_;
  std::optional<absl::Duration> longest_evaluation_;
  absl::Time timed_since_;
  double recent_seconds_ = 0;
  double recent_steps_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_SEQUENCER_H_
