#ifndef PS_COORDINATOR_DIRECTOR_H_
#define PS_COORDINATOR_DIRECTOR_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "common/protocol/transfer.h"
#include "ps/coordinator/archive.h"
#include "ps/coordinator/data_check.h"
#include "ps/coordinator/disk_wait.h"
#include "ps/coordinator/job.h"
#include "ps/coordinator/lease_table.h"
#include "ps/coordinator/placement.h"
#include "ps/coordinator/recorder.h"
#include "ps/coordinator/roster.h"
#include "ps/coordinator/saver.h"
#include "ps/coordinator/sequencer.h"

namespace shoal::ps {

// Takes a job through its terms. Each one gathers servers, fills their copies, and trains until the
// job ends or a server is lost; checkpoints are taken alongside.
class Director {
 public:
  // How the director acts on the cluster.
  class Stage {
   public:
    virtual ~Stage() = default;
    virtual void EnterTerm(uint64_t term) = 0;
    // Sends a member what it should be doing now.
    virtual void Instruct(PeerId member) = 0;
    virtual void Request(PeerId server, Body request) = 0;
    // Lets a server go that has asked to.
    virtual void Dismiss(PeerId server) = 0;
    virtual void Announce(std::string note) = 0;
  };
  struct Context {
    Stage& stage;
    const Roster& roster;
    LeaseTable& leases;
    DataCheck& data_check;
    Recorder& recorder;
    Archive& archive;
  };
  struct Options {
    Terms terms;
    bool survivors = false;  // Servers of an earlier coordinator may turn up.
    // The job's keys were changed so that it goes on, even from where its script had stopped it.
    bool goes_past_stop = false;
    std::optional<Ending> earlier_ending;
    absl::Duration disk_timeout;  // How long the job waits for room on a full disk.
  };
  enum class Phase { kGathering, kFilling, kTraining, kExporting, kEnded };

  // What `context` refers to, and `job`, must outlive the director. The job may be replaced by one
  // with the same parameters for as long as no worker has been admitted.
  Director(const Context& context, const std::optional<Job>& job, const Options& options);

  // Does whatever has become possible. Call first, and after every change.
  void Advance(absl::Time now, absl::Duration awake);

  // After it has been taken off the roster.
  void OnServerLost(PeerId server);
  // Weights, ChunkState, FetchState or InquiryReply, of this term.
  void OnTransfer(const Message& message);
  // A worker's pull of the best model; see WorkerOrder::from_export.
  void OnPull(PeerId worker, const Pull& pull);

  // Makes the job finish, as if it were done, with the last step that has been applied.
  void FinishEarly();
  bool finishing() const { return asked_ending_.has_value(); }
  // Whether `status` is OK. If not, the caller is to try again later when that may help, and
  // otherwise the job has been concluded with it.
  bool Check(const absl::Status& status);
  bool waits_for_disk() const { return disk_wait_.waiting() || last_save_wait_.waiting(); }

  // Ends the job with `outcome`, after a checkpoint if one is wanted and can be had. Only the first
  // call counts.
  void Conclude(absl::Status outcome, bool checkpoint = true);

  Phase phase() const { return phase_; }
  const std::optional<absl::Status>& conclusion() const { return conclusion_; }
  const std::optional<Placement>& placement() const { return placement_; }
  const Commit& last_commit() const { return last_commit_; }
  std::optional<Hold> hold() const { return saver_ ? saver_->hold() : std::nullopt; }
  std::optional<Commit> proposal() const {
    return sequencer_ ? sequencer_->proposal() : std::nullopt;
  }
  // What each worker of an external model is given once that has been exported.
  const std::optional<Lease>& final_lease() const { return final_lease_; }
  int64_t checkpoint_step() const { return checkpoint_step_; }
  double seconds_per_step() const { return sequencer_ ? sequencer_->seconds_per_step() : 0; }

 private:
  void BeginTerm();
  void SaveTerm();
  void Gather();
  void Place(Placement placement);
  void Fill();
  void Train();
  void CloseRound();
  void Finish();
  // Whether the workers have the final weights, if they need them.
  bool HandOut();
  void StartExportIfWanted(bool last);
  // Whether the job can go on: no export is under way, and none has failed.
  bool Export();

  // When winding up begins, a checkpoint that has failed gets another try: room may have been made
  // since, and this is the last chance.
  void ForgiveFailedSave();
  void StartSave();
  void Save();
  bool CheckpointDue() const;
  // Whether the job, or one of its servers, is about to end, so that training waits.
  bool winding_up() const;
  void WindUp();
  // What follows once all that could be saved has been.
  void Release();

  void Enter(Phase phase);
  void InstructServers();
  void BeginExport();
  // Whether the failure that `wait` is given is to be outwaited. Says so in the log.
  bool Outwaits(DiskWait& wait, const absl::Status& status, absl::Duration limit);
  int64_t step() const { return last_commit_.position.step; }

  Context context_;
  const std::optional<Job>& job_;
  Options options_;
  Terms terms_;
  bool term_is_saved_ = false;  // Until it is, nobody hears of it.
  DiskWait disk_wait_;
  // By `shoal stop --finish`, or by the finished run that this one repeats. It outlasts terms.
  std::optional<Ending> asked_ending_;

  absl::Time now_;
  absl::Duration awake_;
  Phase phase_ = Phase::kGathering;
  absl::Duration phase_began_;
  bool begun_ = false;
  bool has_trained_ = false;
  bool was_winding_up_ = false;  // As ForgiveFailedSave last saw it.
  std::optional<absl::Status> conclusion_;

  Commit last_commit_;
  std::optional<Placement> placement_;  // From kFilling on.
  std::optional<Sequencer> sequencer_;  // From kTraining on.
  std::optional<Transfer> export_;      // Of the current weights; no step is committed meanwhile.
  std::optional<Lease> final_lease_;

  std::optional<Saver> saver_;
  int64_t checkpoint_step_ = 0;
  int64_t attempted_step_ = 0;  // Of the last checkpoint that was written or failed.
  absl::Duration attempted_at_;
  absl::Status save_failure_;  // Why the checkpoint of attempted_step_ failed, if it did.
  DiskWait last_save_wait_;    // For the checkpoint without which ending would lose steps.
};

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_DIRECTOR_H_
