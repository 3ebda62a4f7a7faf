#include "ps/coordinator/director.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "ps/coordinator/due_requests.h"

namespace shoal::ps {
namespace {

// How long the first step waits for the rest of cluster.workers.
constexpr absl::Duration kStartGrace = absl::Seconds(3);
// How long a new coordinator waits for the old one's servers before it gives up their copies.
constexpr absl::Duration kSurvivorGrace = absl::Seconds(3);
// Another worker sends the initial weights too only if the first is slower than this.
constexpr double kLeastInitialBytesPerSecond = 1e6;
// Stands for the step of an early finish until training is under way and the step is known.
constexpr int64_t kStepAtHand = -1;

}  // namespace

Director::Director(const Context& context, const std::optional<Job>& job, const Options& options)
    : context_(context), job_(job), options_(options), terms_(options.terms) {
  if (options.earlier_ending && options.earlier_ending->cause != Ending::Cause::kPlan) {
    asked_ending_ = options.earlier_ending;
  }
}

void Director::Advance(absl::Time now, absl::Duration awake) {
  now_ = now;
  awake_ = awake;
  if (!std::exchange(begun_, true)) BeginTerm();
  ForgiveFailedSave();
  if (saver_) Save();
  auto may_go_on = [this] { return !winding_up() && disk_wait_.MayTry(awake_); };
  if (phase_ == Phase::kGathering && (conclusion_ || disk_wait_.MayTry(awake_))) Gather();
  if (phase_ == Phase::kFilling && may_go_on()) Fill();
  if (phase_ == Phase::kTraining && may_go_on()) Train();
  if (phase_ == Phase::kExporting && may_go_on()) Finish();
  ForgiveFailedSave();  // The calls above may have concluded the job.
  if (placement_ && phase_ != Phase::kEnded && winding_up()) WindUp();
}

void Director::ForgiveFailedSave() {
  if (std::exchange(was_winding_up_, winding_up()) || !winding_up() || save_failure_.ok()) return;
  attempted_step_ = checkpoint_step_;
  save_failure_ = absl::OkStatus();
}

void Director::BeginTerm() {
  if (saver_) saver_->Abandon();
  placement_.reset();
  sequencer_.reset();
  export_.reset();
  if (!conclusion_) final_lease_.reset();
  context_.leases.Clear();
  context_.data_check.Clear();
  Enter(Phase::kGathering);
  ++terms_.newest;
  SaveTerm();
}

// A term is saved before anyone hears of it, so that a later coordinator never uses the same one.
void Director::SaveTerm() {
  term_is_saved_ = Check(context_.archive.SaveTerms(terms_));
  if (term_is_saved_) {
    context_.stage.EnterTerm(terms_.newest);
  } else if (conclusion_) {
    if (saver_) saver_->Abandon();
    Release();
  }
}

void Director::FinishEarly() {
  if (!asked_ending_) asked_ending_ = {Ending::Cause::kCommand, kStepAtHand};
}

void Director::OnServerLost(PeerId server) {
  if (phase_ != Phase::kEnded && placement_ && placement_->SlotOf(server) >= 0) BeginTerm();
}

void Director::Gather() {
  if (!term_is_saved_) return SaveTerm();
  if (!job_) return Release();
  // A checkpoint that is being published may be the one to go back to.
  if (saver_) return;
  const ClusterConfig& cluster = job_->config.cluster;
  const std::vector<Candidate> candidates = context_.roster.Fenced(terms_.newest);
  if (!winding_up() && std::ssize(candidates) < cluster.servers) return;

  std::optional<Placement> placement =
      PlaceOnSurvivors(cluster, candidates, terms_.live, last_commit_);
  const bool all_heard = candidates.size() == context_.roster.servers().size() &&
                         !(options_.survivors && awake_ < kSurvivorGrace);
  if (!placement && !all_heard) return;
  if (winding_up() && (!placement || placement->start.position.step <= attempted_step_)) {
    return Release();
  }
  if (placement) {
    context_.stage.Announce(absl::StrCat("every shard has a copy left; going on from step ",
                                         placement->start.position.step));
    return Place(*std::move(placement));
  }

  absl::StatusOr<std::optional<Commit>> checkpoint = context_.archive.OpenNewest();
  if (!Check(checkpoint.status())) return;
  if (*checkpoint && options_.goes_past_stop) (*checkpoint)->position.last = false;
  checkpoint_step_ = attempted_step_ = checkpoint->value_or(Commit()).position.step;
  save_failure_ = absl::OkStatus();
  if (has_trained_ && job_->config.purpose != Purpose::kTrain) {
    context_.stage.Announce("a shard was lost; starting again from the first row");
  } else if (has_trained_) {
    context_.stage.Announce(absl::StrCat("a shard was lost at step ", step(), "; replaying from ",
                                         *checkpoint ? "the checkpoint of step " : "step ",
                                         checkpoint_step_));
  } else if (*checkpoint) {
    context_.stage.Announce(
        absl::StrCat("resuming from the checkpoint of step ", checkpoint_step_));
  }
  Place(PlaceAfresh(cluster, candidates, *checkpoint));
  if (*checkpoint) return;
  const auto bytes = static_cast<double>(job_->manifest.parameters.total_size() * sizeof(float));
  context_.leases.Open({terms_.newest, LeaseKind::kInitialize, 0, 0, 1, 1}, 1,
                       absl::Seconds(bytes / kLeastInitialBytesPerSecond));
}

void Director::Place(Placement placement) {
  last_commit_ = placement.start;
  placement_ = std::move(placement);
  if (!winding_up() &&
      CopiesShareAHost(job_->config.cluster, context_.roster.Fenced(terms_.newest), *placement_)) {
    context_.stage.Announce(
        "WARNING: a shard has both its copies on one host; spread the servers more evenly");
  }
  Enter(Phase::kFilling);
  InstructServers();
}

void Director::Fill() {
  const std::vector<PeerId>& slots = placement_->slots;
  // Only a term that was begun just to save has vacancies.
  if (std::ranges::count(slots, 0) > 0) return BeginTerm();
  LeaseTable& leases = context_.leases;
  if (!context_.roster.AllReached(slots, terms_.newest, -1)) return;
  for (const PeerId worker : leases.Assign(awake_)) context_.stage.Instruct(worker);
  if (!context_.roster.AllReached(slots, terms_.newest, step())) return;
  // The first worker has the last word on what the job is.
  const int workers = leases.workers() + context_.data_check.size();
  if (!has_trained_ && (workers == 0 || (workers < job_->config.cluster.workers && step() == 0 &&
                                         awake_ - phase_began_ < kStartGrace))) {
    return;
  }

  if (!leases.empty()) leases.CloseOldest();
  terms_.live = terms_.newest;
  absl::Status started = context_.archive.SaveTerms(terms_);
  if (started.ok()) started = context_.recorder.OnStart(last_commit_.position);
  if (!Check(started)) return;
  if (!std::exchange(has_trained_, true)) attempted_at_ = awake_;
  placement_->holders = slots;
  sequencer_.emplace(*job_, terms_.newest, *placement_, leases, context_.recorder);
  Enter(Phase::kTraining);
}

void Director::Train() {
  if (!saver_ && CheckpointDue()) StartSave();
  if (!export_ && (!saver_ || (saver_->lets_commit() && !CheckpointDue()))) CloseRound();
  if (!disk_wait_.MayTry(awake_) || !Export()) return;
  if (asked_ending_) {
    // A model that no step has changed is no result.
    if (asked_ending_->step == kStepAtHand) asked_ending_->step = std::max<int64_t>(step(), 1);
    sequencer_->EndAt(*asked_ending_);
  }
  // A finite step shows that the weights are sound, so a checkpoint lets the user go on after a
  // look at the cause. Skipped steps in a row have a limit of their own.
  const bool sound = last_commit_.position.skipped_in_a_row == 0;
  if (sound || step() >= sequencer_->ending().step) {
    const absl::Status share = sequencer_->CheckSkippedShare();
    if (!share.ok()) return Conclude(share, /*checkpoint=*/sound);
  }
  DataCheck& check = context_.data_check;
  sequencer_->OpenRounds(now_, /*in_lockstep=*/check.WantsStep(awake_));
  for (const PeerId worker : context_.leases.Assign(awake_)) context_.stage.Instruct(worker);
  if (const std::optional<Lease>& fresh = sequencer_->fresh_step()) {
    for (const PeerId worker : check.Assign(*fresh, job_->lease_grain(), awake_)) {
      context_.stage.Instruct(worker);
    }
  }
  if (!sequencer_->done()) return;
  StartExportIfWanted(/*last=*/true);
  Enter(Phase::kExporting);
}

void Director::CloseRound() {
  const bool had_proposal = proposal().has_value();
  const int64_t evaluated = sequencer_->evaluated();
  const absl::Status status = sequencer_->CloseRound(context_.roster, now_);
  if (Outwaits(disk_wait_, status, options_.disk_timeout)) return;
  // Weights that give nothing finite must not push a good checkpoint out.
  if (!status.ok()) return Conclude(status, /*checkpoint=*/false);
  if (sequencer_->last_commit().position.step != step()) {
    last_commit_ = sequencer_->last_commit();
    InstructServers();
    if (!saver_ && CheckpointDue()) StartSave();
  } else if (sequencer_->evaluated() != evaluated) {
    StartExportIfWanted(/*last=*/false);
  } else if (!had_proposal && proposal()) {
    InstructServers();
  }
}

void Director::Finish() {
  if (!Export() || !HandOut()) return;
  if (Check(context_.recorder.OnFinished(last_commit_.position, sequencer_->ending().cause))) {
    Conclude(absl::OkStatus());
  }
}

bool Director::HandOut() {
  if (!job_->manifest.traits.collects_final_weights) return true;
  const Roster& roster = context_.roster;
  if (!final_lease_) {
    final_lease_ = {terms_.newest, LeaseKind::kCollect, step(), 0, 1, 1};
    for (const auto& [id, peer] : roster.peers()) context_.stage.Instruct(id);
  }
  const size_t collectors = roster.Collectors(*final_lease_).size();
  // The script's last lines need one worker. The others are waited for only so long after it.
  if (collectors == 0) phase_began_ = awake_;
  return collectors > 0 &&
         (collectors == roster.peers().size() - roster.servers().size() ||
          awake_ - phase_began_ > absl::Seconds(job_->config.cluster.reconnect_timeout_s));
}

void Director::StartExportIfWanted(bool last) {
  if (context_.recorder.WantsWeights(last)) BeginExport();
}

void Director::BeginExport() {
  export_.emplace(job_->layout.all(), placement_->slots.size(), kPeerCreditBytes, awake_);
}

bool Director::Export() {
  if (!export_) return !conclusion_;
  for (auto& [server, request] : DueRequests(*export_, placement_->slots, awake_,
                                             [this](int chunk) { return Pull{chunk, step()}; })) {
    context_.stage.Request(server, std::move(request));
  }
  if (!export_->done()) return false;
  if (!Check(context_.recorder.OnAllWeights())) {
    BeginExport();
    return false;
  }
  export_.reset();
  return true;
}

void Director::OnPull(PeerId worker, const Pull& pull) {
  if (!final_lease_ || !context_.recorder.HasBest() || !job_->layout.Contains(pull.chunk)) return;
  const absl::StatusOr<Payload> values =
      context_.recorder.ReadBest(job_->layout.Offset(pull.chunk), job_->layout.Size(pull.chunk));
  if (Check(values.status())) context_.stage.Request(worker, Weights{pull.chunk, step(), *values});
}

void Director::OnTransfer(const Message& message) {
  if (!placement_ || phase_ == Phase::kEnded) return;
  const ChunkLayout& layout = job_->layout;
  if (const auto* state = std::get_if<ChunkState>(&message.body); state != nullptr && saver_) {
    saver_->Take(*state, awake_);
  } else if (const auto* weights = std::get_if<Weights>(&message.body)) {
    if (export_ && !conclusion_ && weights->version == step() &&
        layout.Fits(weights->chunk, weights->values.size(), sizeof(float)) &&
        export_->Answer(weights->chunk, awake_)) {
      const absl::Status written =
          context_.recorder.OnWeights(layout.Offset(weights->chunk), weights->values);
      // Only a whole export ends a wait for room, since each try may get some way.
      if (!written.ok() && !Check(written)) BeginExport();
    }
  } else if (const auto* reply = std::get_if<InquiryReply>(&message.body)) {
    if (saver_) saver_->OnReply(*reply);
    if (export_) export_->OnReply(*reply);
  } else if (const auto* fetch = std::get_if<FetchState>(&message.body)) {
    if (placement_->holders.empty() && step() > 0 && layout.Contains(fetch->chunk)) {
      const absl::StatusOr<Payload> values = context_.archive.Read(fetch->chunk);
      if (!Check(values.status())) return;
      context_.stage.Request(message.from, ChunkState{fetch->chunk, step(), *values});
    }
  }
}

bool Director::CheckpointDue() const {
  const CheckpointConfig& checkpoint = job_->config.checkpoint;
  if (step() <= attempted_step_ || (saver_ && saver_->step() == step())) return false;
  if (checkpoint.every_steps) return step() % *checkpoint.every_steps == 0;
  return !saver_ && awake_ - attempted_at_ >= absl::Seconds(checkpoint.every_seconds);
}

void Director::StartSave() {
  saver_.emplace(*job_, last_commit_, placement_->holders, context_.archive, awake_);
  InstructServers();
  Save();
}

void Director::Save() {
  for (auto& [server, request] : saver_->TakeDue(awake_)) {
    context_.stage.Request(server, std::move(request));
  }
  const std::optional<absl::Status> outcome = saver_->Outcome();
  if (!outcome) return;
  const int64_t saved = saver_->step();
  saver_.reset();
  if (absl::IsCancelled(*outcome)) return;
  // Whoever asked for the end waits cluster.reconnect_timeout_s for it, and should hear the cause.
  if (Outwaits(last_save_wait_, winding_up() ? *outcome : absl::OkStatus(),
               absl::Seconds(job_->config.cluster.reconnect_timeout_s) / 2)) {
    return;
  }
  attempted_step_ = saved;
  attempted_at_ = awake_;
  save_failure_ = *outcome;
  if (outcome->ok()) checkpoint_step_ = saved;
  context_.stage.Announce(
      outcome->ok() ? absl::StrCat("saved the checkpoint of step ", saved)
                    : absl::StrCat("WARNING: the checkpoint of step ", saved,
                                   " failed, and the earlier ones are kept: ", outcome->message()));
}

bool Director::winding_up() const {
  return conclusion_ || !context_.roster.LeavingServers().empty();
}

void Director::WindUp() {
  if (saver_) return;
  if (step() <= attempted_step_ || placement_->holders.empty()) return Release();
  if (last_save_wait_.MayTry(awake_)) StartSave();
}

void Director::Release() {
  if (!conclusion_) {
    for (const PeerId server : context_.roster.LeavingServers()) context_.stage.Dismiss(server);
    return;
  }
  if (absl::IsCancelled(*conclusion_)) {
    if (job_ && job_->config.purpose != Purpose::kTrain) {
      conclusion_ = absl::CancelledError("stopped before the last row; nothing was written");
    } else if (checkpoint_step_ >= step()) {
      conclusion_ = absl::CancelledError(
          step() == 0 ? "stopped before any new step"
                      : absl::StrCat("stopped after step ", step(),
                                     ", with a checkpoint; run again to resume"));
    } else {
      conclusion_ = absl::UnavailableError(absl::StrCat(
          "stopped after step ", step(), ", but the last checkpoint is of step ", checkpoint_step_,
          ": ", save_failure_.ok() ? "a shard was lost" : save_failure_.message()));
    }
  }
  Enter(Phase::kEnded);
}

void Director::Conclude(absl::Status outcome, bool checkpoint) {
  if (!conclusion_) {
    conclusion_ = std::move(outcome);
    // Even if a server was leaving already, a checkpoint that has failed gets another try.
    was_winding_up_ = false;
  }
  if (checkpoint) return;
  if (saver_) saver_->Abandon();
  Enter(Phase::kEnded);
}

void Director::Enter(Phase phase) {
  phase_ = phase;
  phase_began_ = awake_;
}

void Director::InstructServers() {
  for (const PeerId server : context_.roster.servers()) context_.stage.Instruct(server);
}

bool Director::Check(const absl::Status& status) {
  if (!Outwaits(disk_wait_, status, options_.disk_timeout) && !status.ok()) Conclude(status);
  return status.ok();
}

bool Director::Outwaits(DiskWait& wait, const absl::Status& status, absl::Duration limit) {
  const bool repeats = wait.Repeats(status, awake_, limit);
  if (std::optional<std::string> note = wait.TakeNote()) context_.stage.Announce(*std::move(note));
  return repeats;
}

}  // namespace shoal::ps
