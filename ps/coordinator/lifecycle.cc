#include "ps/coordinator/lifecycle.h"

#include <algorithm>
#include <utility>

#include "ps/coordinator/descriptions.h"

namespace shoal::ps {
namespace {

// Stands for the step of an early finish until training is under way and the step is known.
constexpr int64_t kStepAtHand = -1;

}  // namespace

Lifecycle::Lifecycle(Context& context) : context_(context) {
  const std::optional<Ending>& earlier = context.options.earlier_ending;
  if (earlier && earlier->cause != Ending::Cause::kPlan) asked_ending_ = earlier;
}

void Lifecycle::Advance() {
  if (!std::exchange(begun_, true)) BeginTerm();
  if (!ended()) ReviewPlacement();
  if (context_.placement) memory_.Check(HasStepsToCome());
  // The retry comes first so that it covers only failures from before winding up began, and both
  // come before the phases, which go by what has been saved.
  checkpoints_.RetryIfWindingUp();
  checkpoints_.Continue();
  // The phases stand in their own order, so one call can pass through several. Gathering goes on
  // while winding up, because the copies that it finds may have steps to save.
  auto may_write = [this] { return context_.disk_wait.MayTry(context_.awake); };
  auto may_go_on = [&] { return !context_.winding_up() && may_write(); };
  const bool hurries = context_.conclusion && !awaits_room_since_;
  if (phase_ == Phase::kGathering && (hurries || may_write())) Gather();
  if (phase_ == Phase::kFilling && may_go_on()) Fill();
  if (phase_ == Phase::kTraining && may_go_on()) Train();
  if (phase_ == Phase::kExporting && may_go_on()) Finish();
  // Winding up comes last, because any phase may have concluded the job.
  if (!ended()) ReviewPlacement();
  checkpoints_.RetryIfWindingUp();
  if (context_.placement && !ended() && context_.winding_up() && checkpoints_.SaveLastStep()) {
    Release();
  }
}

void Lifecycle::BeginTerm() {
  checkpoints_.Abandon();
  exporter_.Reset();
  writing_results_ = draining_ = false;
  sequencer_.reset();
  recovery_.NextTerm();
  phase_ = Phase::kGathering;
  SaveTerm();
}

void Lifecycle::SaveTerm() {
  if (recovery_.SaveTerm()) return awaits_room_since_.reset();
  if (!context_.conclusion) return;
  // The copies that a restarted coordinator has yet to find may be newer than any checkpoint.
  const bool may_lose_steps =
      context_.step() > checkpoints_.saved_step() ||
      (context_.options.takes_over && context_.config().cluster.replicas > 1);
  if (!context_.disk_wait.since || !may_lose_steps ||
      context_.config().purpose != Purpose::kTrain) {
    return Release();
  }
  if (!awaits_room_since_) awaits_room_since_ = context_.awake;
  // The last checkpoint itself waits as long for room.
  const double limit_s = context_.config().cluster.reconnect_timeout_s / 2;
  if (context_.awake - *awaits_room_since_ >= absl::Seconds(limit_s)) Release();
}

void Lifecycle::OnMemberLost(PeerId member) {
  if (ended() || !context_.placement) return;
  const Placement& placement = *context_.placement;
  if (placement.SlotOf(member) < 0 && std::ranges::count(placement.holders, member) == 0) return;
  if (placement.moves && !live()) resizer_.OnMoveFailed();
  BeginTerm();
}

void Lifecycle::ReviewPlacement() {
  resizer_.Review();
  recovery_.SaveWantedShards();
  if (!context_.placement) return;
  if (context_.winding_up()) {
    // Moving shards cannot be saved, so the next term goes back to their former copies.
    if (!live() && context_.placement->moves) BeginTerm();
  } else if (live()) {
    resizer_.LetServersGo();
    if (resizer_.IsOverdue() && !checkpoints_.busy()) Resize();
  } else if ((context_.placement->moves && resizer_.GivesUpMove()) ||
             std::ranges::any_of(context_.roster.LeavingServers(), [this](PeerId id) {
               return context_.placement->SlotOf(id) >= 0;
             })) {
    BeginTerm();
  }
}

void Lifecycle::Resize() {
  resizer_.OnResizeBegins();
  BeginTerm();
}

bool Lifecycle::MayResize() const {
  if (!draining_ || !resizer_.IsDue(HasStepsToCome())) return false;
  // A new term would evaluate its first version again, and without workers no round would close.
  const LeaseTable& leases = context_.leases;
  return leases.empty() ? sequencer_->evaluated() != context_.step() : leases.workers() == 0;
}

// A checkpoint that is due at a resize is left to the next term, so that it causes no wait.
void Lifecycle::StartCheckpointIfDue() {
  if (!MayResize()) checkpoints_.StartIfDue();
}

void Lifecycle::Gather() {
  if (!recovery_.term_is_saved()) return SaveTerm();
  if (!context_.job) return Release();
  const Recovery::Gathered gathered = recovery_.Gather(finishing());
  if (gathered == Recovery::Gathered::kNothingToSave) Release();
  if (gathered == Recovery::Gathered::kPlaced) phase_ = Phase::kFilling;
}

void Lifecycle::Fill() {
  // Only a term that was begun just to save has vacant slots.
  if (std::ranges::count(context_.placement->slots, 0) > 0) return BeginTerm();
  if (!recovery_.Fill()) return;
  sequencer_.emplace(context_);
  memory_.OnStart();
  resizer_.LetServersGo();
  phase_ = Phase::kTraining;
}

bool Lifecycle::HasStepsToCome() const {
  const int64_t step = context_.step();
  return sequencer_ && step < sequencer_->ending().step &&
         (!asked_ending_ || step < asked_ending_->step);
}

bool Lifecycle::AwaitsCheck() {
  if (context_.data_check.size() == 0) return false;
  const std::optional<LeaseTable::FinishedRound> round = context_.leases.Finished();
  return round && context_.data_check.HoldsUp(round->whole, context_.awake);
}

void Lifecycle::Train() {
  // Training goes on until a checkpoint that is under way has been saved.
  draining_ = resizer_.IsDue(HasStepsToCome()) && (draining_ || !checkpoints_.busy());
  StartCheckpointIfDue();
  if (!exporter_.busy() && checkpoints_.LetsCommit() && !AwaitsCheck()) CloseRound();
  // Closing a round may have met a full disk, begun an export, or concluded the job.
  if (!context_.disk_wait.MayTry(context_.awake) || !exporter_.Continue()) return;
  if (asked_ending_) {
    // A model that no step has changed is no result.
    if (asked_ending_->step == kStepAtHand) {
      asked_ending_->step = std::max<int64_t>(context_.step(), 1);
    }
    sequencer_->EndAt(*asked_ending_);
  }
  // A finite step shows that the weights are sound, so a checkpoint lets the user go on after a
  // look at the cause. Skipped steps in a row have a limit of their own.
  const bool sound = context_.last_commit.position.skipped_in_a_row == 0;
  if (sound || context_.step() >= sequencer_->ending().step) {
    const absl::Status share = sequencer_->CheckSkippedShare();
    if (!share.ok()) return sound ? context_.Conclude(share) : Abort(share);
  }
  if (MayResize()) {
    if (!checkpoints_.busy()) Resize();
    return;
  }
  OpenRounds();
  if (!sequencer_->done()) return;
  // The export of tables may take minutes, in which a lost server would undo the unsaved steps.
  if (!context_.job->manifest.parameters.tables().empty() && !checkpoints_.SaveLastStep()) return;
  exporter_.StartIfWanted(/*last=*/true);
  phase_ = Phase::kExporting;
}

void Lifecycle::CloseRound() {
  const bool had_proposal = proposal().has_value();
  const int64_t evaluated = sequencer_->evaluated();
  const absl::Status status = sequencer_->CloseRound();
  if (context_.WaitsForRoom(context_.disk_wait, status, context_.config().cluster.wait_timeout_s)) {
    return;
  }
  // Weights that give nothing finite must not push a good checkpoint out.
  if (!status.ok()) return Abort(status);
  if (sequencer_->last_commit().position.step != context_.step()) {
    context_.last_commit = sequencer_->last_commit();
    context_.SendServerOrders();
    StartCheckpointIfDue();
  } else if (sequencer_->evaluated() != evaluated) {
    exporter_.StartIfWanted(/*last=*/false);
  } else if (!had_proposal && proposal()) {
    context_.SendServerOrders();
  }
}

void Lifecycle::OpenRounds() {
  const absl::Duration awake = context_.awake;
  DataCheck& check = context_.data_check;
  const bool wants_check = check.WantsStep(awake);
  sequencer_->OpenRounds(/*in_lockstep=*/wants_check || draining_);
  for (const PeerId worker : context_.leases.Assign(awake)) context_.messenger.SendOrder(worker);
  const std::optional<Lease>& fresh = sequencer_->fresh_step();
  if (!fresh) return;
  const std::vector<int64_t> begins =
      check.size() > 0 ? context_.leases.TurnBegins() : std::vector<int64_t>();
  for (const PeerId worker : check.Assign(*fresh, context_.job->lease_grain(), awake, begins)) {
    context_.messenger.SendOrder(worker);
  }
}

void Lifecycle::Finish() {
  if (!exporter_.Continue() || !exporter_.HandOut()) return;
  const absl::Status finished =
      context_.recorder.OnFinished(context_.last_commit.position, sequencer_->ending().cause);
  writing_results_ = finished == InProgress();
  if (!writing_results_ && context_.Check(finished)) context_.Conclude(absl::OkStatus());
}

std::optional<Activity> Lifecycle::activity() const {
  if (ended()) return std::nullopt;
  std::optional<Activity> activity;
  if (!context_.winding_up()) {
    activity = sequencer_ ? exporter_.activity() : recovery_.activity();
    if (writing_results_) activity = {"writing the exported model"};
  }
  return activity ? activity : checkpoints_.activity();
}

void Lifecycle::OnTransfer(const Message& message) {
  if (!context_.placement || ended()) return;
  if (const auto* state = std::get_if<ChunkState>(&message.body)) {
    checkpoints_.OnChunk(*state);
  } else if (const auto* weights = std::get_if<Weights>(&message.body)) {
    exporter_.OnWeights(*weights);
  } else if (const auto* reply = std::get_if<InquiryReply>(&message.body)) {
    checkpoints_.OnReply(*reply);
    exporter_.OnReply(*reply);
  } else if (const auto* fetch = std::get_if<FetchState>(&message.body)) {
    if (!recovery_.OnFetch(message.from, *fetch)) BeginTerm();
  }
}

void Lifecycle::FinishEarly() {
  if (!asked_ending_) asked_ending_ = {Ending::Cause::kCommand, kStepAtHand};
}

void Lifecycle::Release() {
  if (!context_.conclusion) {
    for (const PeerId server : context_.roster.LeavingServers()) context_.messenger.Dismiss(server);
    return;
  }
  const absl::Status failure = awaits_room_since_
                                   ? absl::ResourceExhaustedError("the disk has no room")
                                   : checkpoints_.failure();
  if (absl::IsCancelled(*context_.conclusion)) {
    context_.conclusion =
        OutcomeOfStop(context_.job ? context_.job->config.purpose : Purpose::kTrain,
                      context_.step(), checkpoints_.saved_step(), failure);
  } else if (auto outcome = memory_.Outcome(checkpoints_.saved_step(), failure)) {
    context_.conclusion = std::move(outcome);
  }
  phase_ = Phase::kEnded;
}

void Lifecycle::Abort(absl::Status outcome) {
  context_.Conclude(std::move(outcome));
  checkpoints_.Abandon();
  phase_ = Phase::kEnded;
}

}  // namespace shoal::ps
