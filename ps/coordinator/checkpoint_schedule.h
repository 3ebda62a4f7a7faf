#ifndef PS_COORDINATOR_CHECKPOINT_SCHEDULE_H_
#define PS_COORDINATOR_CHECKPOINT_SCHEDULE_H_

#include <optional>
#include <vector>

#include "ps/coordinator/activity.h"
#include "ps/coordinator/context.h"

namespace shoal::ps {

// Decides when a checkpoint is taken, and takes it: fetches one version from the shards, which keep
// it while training goes on, and hands it to the archive. One is under way at a time.
class CheckpointSchedule {
 public:
  explicit CheckpointSchedule(Context& context) : context_(context) {}

  // The job has gone back to the checkpoint of `step`, or with 0 to its start.
  void GoBackTo(int64_t step);
  // Counts checkpoint.every_seconds from now.
  void StartClock() { attempted_at_ = context_.awake; }

  void StartIfDue();
  // Whether the next step may be committed: no checkpoint that is due would be missed, and the
  // shards would not have to keep a second copy of too much that has yet to be fetched. Buckets
  // do not count there, since of those a shard keeps only the rows that steps have touched.
  bool LetsCommit() const;
  // Sends the requests that are due, and takes note of a checkpoint that has ended.
  void Continue();
  void OnChunk(const ChunkState& state);
  void OnReply(const InquiryReply& reply);
  // Gives up the checkpoint under way, unless all of it has been fetched.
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
  int64_t saved_step() const { return saved_step_; }
  // The step of the last checkpoint that was written or has failed, and why if it has.
  int64_t attempted_step() const { return attempted_step_; }
  const absl::Status& failure() const { return failure_; }

 private:
  bool Due() const;
  void Start();
  // Takes the outcome of a checkpoint, and returns whether to repeat it.
  bool TriesAgain(const absl::Status& outcome);

  Context& context_;
  std::optional<int64_t> saving_step_;
  std::optional<Transfer> fetching_;  // Unset once the archive has all chunks of saving_step_.
  int fetched_ = 0;              // How many chunks and buckets of saving_step_ the archive has.
  std::vector<PeerId> holders_;  // The server that has saving_step_ of each shard.

  int64_t saved_step_ = 0;
  int64_t attempted_step_ = 0;
  absl::Duration attempted_at_;
  absl::Status failure_;
  WindUp wind_up_ = WindUp::kNone;  // As RetryIfWindingUp last saw it.
  DiskWait last_save_wait_;         // Paces the checkpoint without which ending would lose steps.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_CHECKPOINT_SCHEDULE_H_
