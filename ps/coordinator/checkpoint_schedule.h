#ifndef PS_COORDINATOR_CHECKPOINT_SCHEDULE_H_
#define PS_COORDINATOR_CHECKPOINT_SCHEDULE_H_

#include <optional>

#include "ps/coordinator/activity.h"
#include "ps/coordinator/checkpoint_parts.h"
#include "ps/coordinator/context.h"

namespace shoal::ps {

// Decides when a checkpoint is taken, and whether it is a full one. The shards keep its version
// while training goes on, until CheckpointParts has got it saved. One is under way at a time.
class CheckpointSchedule {
 public:
  explicit CheckpointSchedule(Context& context) : context_(context) {}

  // The job has gone back to the checkpoint of `step`, or with 0 to its start.
  void GoBackTo(int64_t step);
  // Counts checkpoint.every_seconds from now.
  void StartClock() { attempted_at_ = context_.awake; }

  void StartIfDue();
  // Whether the next step may be committed: no checkpoint that is due would be missed, and the
  // shards would not have to keep a second copy of too much that has yet to be saved. Buckets
  // do not count there, since of those a shard keeps only the rows that steps have touched.
  bool LetsCommit() const;
  // Sends the requests that are due, and takes note of a checkpoint that has ended.
  void Continue();
  void OnChunk(const ChunkState& state);
  void OnReply(const InquiryReply& reply);
  // Gives up the checkpoint under way, unless the archive has all of it.
  void Abandon();

  // Gives a failed checkpoint another try each time that winding up has become more urgent: room
  // may have been made since, and this is the last chance.
  void RetryIfWindingUp();
  // Works towards a checkpoint of the last step. True once all is saved that can be.
  bool SaveLastStep();

  bool busy() const { return saving_step_.has_value(); }
  std::optional<Activity> activity() const;
  bool waits_for_disk() const { return last_save_wait_.since.has_value(); }
  // What the shards must still keep.
  std::optional<Hold> hold() const;
  uint64_t TokenFor(PeerId server) const { return parts_ ? parts_->TokenFor(server) : 0; }
  int64_t saved_step() const { return saved_step_; }
  // The step of the last checkpoint that was written or has failed, and why if it has.
  int64_t attempted_step() const { return attempted_step_; }
  const absl::Status& failure() const { return failure_; }

 private:
  bool Due() const;
  void Start();
  // The full checkpoint whose rows the next one should share, or 0.
  int64_t ChooseBase() const;
  void EndIfWhole();
  // Takes the outcome of a checkpoint, and returns whether to repeat it.
  bool TriesAgain(const absl::Status& outcome);

  Context& context_;
  std::optional<int64_t> saving_step_;
  std::optional<CheckpointParts> parts_;  // Unset once the archive has all of saving_step_.
  absl::Status lost_part_;  // Why a server has failed the last checkpoint, if one has.
  PartHistory part_history_;

  // A full checkpoint's rows, and how many checkpoints have them. A term begins with none.
  struct Base {
    uint64_t term = 0;
    int64_t step = 0;
    int checkpoints = 0;
  };
  Base base_;
  Base base_once_saved_;

  int64_t saved_step_ = 0;
  int64_t attempted_step_ = 0;
  absl::Duration attempted_at_;
  absl::Status failure_;
  WindUp wind_up_ = WindUp::kNone;  // As RetryIfWindingUp last saw it.
  DiskWait last_save_wait_;         // Paces the checkpoint without which ending would lose steps.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_CHECKPOINT_SCHEDULE_H_
