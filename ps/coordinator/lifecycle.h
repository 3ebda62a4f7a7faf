#ifndef PS_COORDINATOR_LIFECYCLE_H_
#define PS_COORDINATOR_LIFECYCLE_H_

#include <optional>

#include "ps/coordinator/checkpoint_schedule.h"
#include "ps/coordinator/context.h"
#include "ps/coordinator/exporter.h"
#include "ps/coordinator/memory_watch.h"
#include "ps/coordinator/recovery.h"
#include "ps/coordinator/resizer.h"
#include "ps/coordinator/sequencer.h"

namespace shoal::ps {

// Moves a job through its phases. Each term gathers servers, fills their copies, and trains until
// the job ends, a server is lost or a resize is due. The work of each phase is a member's; this
// class says when.
class Lifecycle {
 public:
  enum class Phase { kGathering, kFilling, kTraining, kExporting, kEnded };

  explicit Lifecycle(Context& context);

  // Does whatever has become possible. Call it first, and after every change.
  void Advance();

  // Call after the member has been taken off the roster.
  void OnMemberLost(PeerId member);
  // Takes a server's Weights, ChunkState, FetchState or InquiryReply of this term.
  void OnTransfer(const Message& message);
  void OnPull(PeerId worker, const Pull& pull) { exporter_.OnPull(worker, pull); }

  void OnScaleRequest(int servers) { resizer_.OnRequest(servers, sequencer_ && !HasStepsToCome()); }
  Resizer& resizer() { return resizer_; }
  const Resizer& resizer() const { return resizer_; }

  // Makes the job finish, as if it were done, with the last step that has been applied.
  void FinishEarly();
  bool finishing() const { return asked_ending_.has_value(); }
  // Like Context::Conclude, but ends the job at once, with no checkpoint.
  void Abort(absl::Status outcome);

  Phase phase() const { return phase_; }
  bool ended() const { return phase_ == Phase::kEnded; }
  // Whether the term has filled its copies, and may commit steps.
  bool live() const { return sequencer_.has_value(); }
  const CheckpointSchedule& checkpoints() const { return checkpoints_; }
  const std::optional<Lease>& final_lease() const { return exporter_.final_lease(); }
  std::optional<Commit> proposal() const {
    return sequencer_ ? sequencer_->proposal() : std::nullopt;
  }
  double seconds_per_step() const { return sequencer_ ? sequencer_->seconds_per_step() : 0; }
  bool waits_for_disk() const { return context_.disk_wait.since || checkpoints_.waits_for_disk(); }
  // The activity under way. A checkpoint is named only if no other activity holds the job up.
  std::optional<Activity> activity() const;
  bool awaits_hosted_servers() const { return recovery_.awaits_hosted_servers(); }

 private:
  void BeginTerm();
  void SaveTerm();
  // Begins a term at once if the present one cannot do what leaving servers or the job's end need.
  void ReviewPlacement();
  void Resize();
  // Whether a resize is due, and would now neither drop nor repeat any work.
  bool MayResize() const;
  void StartCheckpointIfDue();
  void Gather();
  void Fill();
  bool HasStepsToCome() const;
  void Train();
  // Whether the next commit waits for a newcomer's check of its data.
  bool AwaitsCheck();
  void CloseRound();
  void OpenRounds();
  void Finish();
  // Ends the job, or lets the leaving servers go, once all is saved that can be.
  void Release();

  Context& context_;
  CheckpointSchedule checkpoints_{context_};
  Resizer resizer_{context_};
  Recovery recovery_{context_, checkpoints_, resizer_};
  Exporter exporter_{context_};
  MemoryWatch memory_{context_};
  std::optional<Sequencer> sequencer_;  // Set from kTraining on.
  Phase phase_ = Phase::kGathering;
  // Set once a job that is ending has found no room to save the term that its last checkpoint
  // needs.
  std::optional<absl::Duration> awaits_room_since_;
  bool begun_ = false;
  bool draining_ = false;         // A resize waits for the open rounds to close.
  bool writing_results_ = false;  // Recorder::OnFinished has yet to say how it ended.
  // The ending of `shoal stop --finish`, or of the finished run that this one repeats.
  std::optional<Ending> asked_ending_;
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_LIFECYCLE_H_
