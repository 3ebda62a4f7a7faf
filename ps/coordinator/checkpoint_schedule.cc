#include "ps/coordinator/checkpoint_schedule.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "ps/coordinator/table_usage.h"

namespace shoal::ps {
namespace {

// The credit of all shards together. A chunk's state is three times what it counts for.
constexpr int64_t kCreditBytes = 4 << 20;
// The share of its state, at 12 bytes a parameter, that a shard may have to keep twice. With the
// shard's own 16 bytes, that makes under 24.
constexpr double kMostKept = 0.6;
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
  if (checkpoint.every_steps) return step % *checkpoint.every_steps == 0;
  return !busy() && context_.awake - attempted_at_ >= absl::Seconds(checkpoint.every_seconds);
}

void CheckpointSchedule::StartIfDue() {
  if (!busy() && Due()) Start();
}

void CheckpointSchedule::Start() {
  const Job& job = *context_.job;
  saving_step_ = context_.step();
  holders_ = context_.placement->holders;
  const int shards = static_cast<int>(holders_.size());
  fetching_.emplace(job.layout.all(), shards, kCreditBytes / shards, context_.awake);
  fetching_->Add(SizedBuckets(context_), context_.awake);
  fetched_ = 0;
  context_.archive.BeginSave(job.config, job.manifest, context_.last_commit);
  context_.SendServerOrders();  // The orders carry the hold.
  Continue();
}

bool CheckpointSchedule::LetsCommit() const {
  if (!busy()) return true;
  const ChunkRange& trained = context_.job->layout.trained();
  const int kept = fetching_ ? std::max(0, trained.end - fetching_->FirstUnanswered()) : 0;
  return !Due() && (kept <= kMostKept * trained.size() || kept * trained.chunk_size <= kAlwaysKept);
}

std::optional<Hold> CheckpointSchedule::hold() const {
  if (!fetching_) return std::nullopt;
  return Hold{*saving_step_, fetching_->FirstUnanswered()};
}

std::optional<Activity> CheckpointSchedule::activity() const {
  if (!busy()) return std::nullopt;
  return Activity{absl::StrCat("saving the checkpoint of step ", *saving_step_), fetched_,
                  context_.job->layout.buckets().end};
}

void CheckpointSchedule::Continue() {
  if (!busy()) return;
  const int64_t step = *saving_step_;
  if (fetching_ && !context_.archive.Backlogged()) {
    context_.SendDue(*fetching_, holders_, [step](int chunk) { return FetchState{chunk, step}; });
  }
  const std::optional<absl::Status> outcome = context_.archive.SaveOutcome();
  if (!outcome) return;
  Abandon();
  saving_step_.reset();
  if (absl::IsCancelled(*outcome)) return;
  if (TriesAgain(*outcome)) return;
  attempted_step_ = step;
  attempted_at_ = context_.awake;
  failure_ = *outcome;
  if (outcome->ok()) saved_step_ = step;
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
  if (!fetching_ || state.version != saving_step_ || !fetching_->Awaits(state.chunk)) return;
  const Job& job = *context_.job;
  if (!job.layout.FitsState(state.chunk, state.values.size()) &&
      !job.FitsBucket(state.chunk, state.values, job.BucketStateForm())) {
    return;
  }
  fetching_->Answer(state.chunk, context_.awake);
  ++fetched_;
  context_.archive.Save(state.chunk, state.values);
  if (!fetching_->done()) return;
  fetching_.reset();
  context_.archive.EndSave(/*whole=*/true);
}

void CheckpointSchedule::OnReply(const InquiryReply& reply) {
  if (fetching_) fetching_->OnReply(reply);
}

void CheckpointSchedule::Abandon() {
  if (fetching_) context_.archive.EndSave(/*whole=*/false);
  fetching_.reset();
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
