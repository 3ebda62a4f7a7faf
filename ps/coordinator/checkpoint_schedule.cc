#include "ps/coordinator/checkpoint_schedule.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace shoal::ps {
namespace {

// The share of its state, at 12 bytes a parameter, that a shard may have to keep twice. With the
// shard's own 16 bytes that makes 22, which leaves room for what is on its way to the disk.
constexpr double kMostKept = 0.5;
// At most this many checkpoints share one base, which limits the steps that a damaged base loses.
constexpr int kMostCheckpointsOnABase = 8;
// Keeping this many parameters, 12 MiB, is never worth a wait.
constexpr int64_t kAlwaysKept = 1 << 20;

}  // namespace

void CheckpointSchedule::GoBackTo(int64_t step) {
  saved_step_ = attempted_step_ = step;
  failure_ = absl::OkStatus();
}

bool CheckpointSchedule::Due() const {
  const CheckpointConfig& checkpoint = context_.config().checkpoint;
  const int64_t step = context_.step();
  if (step <= attempted_step_ || saving_step_ == step) return false;
  // The first server can write the part that another has lost, so there is no reason to wait.
  if (!busy() && !lost_part_.ok()) return true;
  if (checkpoint.every_steps) return step % *checkpoint.every_steps == 0;
  return !busy() && context_.awake - attempted_at_ >= absl::Seconds(checkpoint.every_seconds);
}

void CheckpointSchedule::StartIfDue() {
  if (!busy() && Due()) Start();
}

int64_t CheckpointSchedule::ChooseBase() const {
  if (base_.term != context_.term || base_.checkpoints >= kMostCheckpointsOnABase) return 0;
  const bool changes_are_few = std::ranges::all_of(context_.placement->holders, [this](PeerId id) {
    const Peer* const server = context_.roster.Find(id);
    return server != nullptr && server->report.changes_known_since == base_.step;
  });
  return changes_are_few ? base_.step : 0;
}

void CheckpointSchedule::Start() {
  saving_step_ = context_.step();
  lost_part_ = absl::OkStatus();
  const bool is_full = parts_.emplace(context_, part_history_, ChooseBase()).base_step() == 0;
  base_once_saved_ = is_full ? Base{context_.term, *saving_step_} : base_;
  ++base_once_saved_.checkpoints;
  // A job's first checkpoint is shared with no other, since damage to it would leave none at all.
  if (saved_step_ == 0) base_once_saved_.checkpoints = kMostCheckpointsOnABase;
  context_.SendServerOrders();  // The orders carry the hold.
  Continue();
}

bool CheckpointSchedule::LetsCommit() const {
  if (!busy()) return true;
  if (parts_ && parts_->needs_current_version()) return false;
  const ChunkRange& trained = context_.job->layout.trained();
  const int kept = parts_ ? std::max(0, trained.end - parts_->hold().first_chunk) : 0;
  return !Due() && (kept <= kMostKept * trained.size() || kept * trained.chunk_size <= kAlwaysKept);
}

std::optional<Hold> CheckpointSchedule::hold() const {
  return parts_ ? std::optional(parts_->hold()) : std::nullopt;
}

std::optional<Activity> CheckpointSchedule::activity() const {
  if (!busy()) return std::nullopt;
  const int chunks = context_.job->layout.buckets().end;
  return Activity{absl::StrCat("saving the checkpoint of step ", *saving_step_),
                  parts_ ? parts_->progress() : chunks, chunks};
}

void CheckpointSchedule::Continue() {
  if (!busy()) return;
  const int64_t step = *saving_step_;
  if (parts_) lost_part_ = parts_->Continue();
  if (!lost_part_.ok()) Abandon();
  EndIfWhole();
  std::optional<absl::Status> outcome = context_.archive.SaveOutcome();
  if (!outcome) return;
  if (!lost_part_.ok()) outcome = lost_part_;
  Abandon();
  saving_step_.reset();
  if (absl::IsCancelled(*outcome)) return;
  if (TriesAgain(*outcome)) return;
  attempted_step_ = step;
  attempted_at_ = context_.awake;
  failure_ = *outcome;
  if (outcome->ok()) {
    saved_step_ = step;
    base_ = base_once_saved_;
  }
  context_.messenger.Log(
      outcome->ok() ? absl::StrCat("saved the checkpoint of step ", step)
                    : absl::StrCat("WARNING: the checkpoint of step ", step,
                                   " failed, and the earlier ones are kept: ", outcome->message()));
}

bool CheckpointSchedule::TriesAgain(const absl::Status& outcome) {
  const ClusterConfig& cluster = context_.config().cluster;
  // Whoever asked for the end waits cluster.reconnect_timeout_s for it, and should hear the cause.
  const double limit_s = cluster.reconnect_timeout_s / 2;
  // A job that goes on would replay the steps whose only copy leaves, so any fault is worth a wait.
  if (context_.wind_up() == WindUp::kServerLeaves && cluster.replicas == 1) {
    return context_.TriesAgain(last_save_wait_, outcome, limit_s);
  }
  return context_.WaitsForRoom(last_save_wait_, context_.winding_up() ? outcome : absl::OkStatus(),
                               limit_s);
}

void CheckpointSchedule::OnChunk(const ChunkState& state) {
  if (parts_) parts_->OnChunk(state);
  EndIfWhole();
}

void CheckpointSchedule::EndIfWhole() {
  if (!parts_ || !parts_->done()) return;
  parts_.reset();
  context_.archive.EndSave(/*whole=*/true);
}

void CheckpointSchedule::OnReply(const InquiryReply& reply) {
  if (parts_) parts_->OnReply(reply);
}

void CheckpointSchedule::Abandon() {
  if (parts_) context_.archive.EndSave(/*whole=*/false);
  parts_.reset();
}

void CheckpointSchedule::RetryIfWindingUp() {
  const WindUp before = std::exchange(wind_up_, context_.wind_up());
  if (wind_up_ > before && !failure_.ok()) GoBackTo(saved_step_);
}

bool CheckpointSchedule::SaveLastStep() {
  if (busy()) return false;
  if (context_.step() <= attempted_step_ || context_.placement->holders.empty()) return true;
  if (last_save_wait_.MayTry(context_.awake)) Start();
  return false;
}

}  // namespace shoal::ps
