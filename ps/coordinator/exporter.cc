#include "ps/coordinator/exporter.h"

#include "absl/strings/str_cat.h"
#include "common/tables/row_forms.h"
#include "ps/coordinator/table_usage.h"

namespace shoal::ps {

void Exporter::StartIfWanted(bool last) {
  if (context_.recorder.WantsWeights(last)) Start();
}

void Exporter::Start() {
  pulling_.emplace(context_.job->layout.all(), context_.placement->slots.size(), kPeerCreditBytes,
                   context_.awake);
  pulling_->Add(SizedBuckets(context_), context_.awake);
  pulled_ = 0;
}

std::optional<Activity> Exporter::activity() const {
  if (!busy()) return std::nullopt;
  if (writing_) return Activity{absl::StrCat("writing the model of step ", context_.step())};
  return Activity{absl::StrCat("fetching the model of step ", context_.step()), pulled_,
                  context_.job->layout.buckets().end};
}

bool Exporter::Continue() {
  if (!busy()) return !context_.conclusion;
  if (pulling_) {
    context_.SendDue(*pulling_, context_.placement->slots,
                     [this](int chunk) { return Pull{chunk, context_.step()}; });
    if (!pulling_->done()) return false;
    pulling_.reset();
  }
  const absl::Status written = context_.recorder.OnAllWeights();
  writing_ = written == InProgress();
  if (!writing_ && !context_.Check(written)) Start();
  return !busy();
}

void Exporter::OnWeights(const Weights& weights) {
  const int chunk = weights.chunk;
  if (!pulling_ || context_.conclusion || weights.version != context_.step() ||
      !pulling_->Awaits(chunk)) {
    return;
  }
  const Job& job = *context_.job;
  if (!job.layout.Fits(chunk, weights.values.size(), sizeof(float)) &&
      !job.FitsBucket(chunk, weights.values, WeightsForm(job.manifest.parameters.tables()))) {
    return;
  }
  pulling_->Answer(chunk, context_.awake);
  ++pulled_;
  const absl::Status written =
      job.layout.Contains(chunk)
          ? context_.recorder.OnWeights(job.layout.Offset(chunk), weights.values)
          : context_.recorder.OnBucket(chunk - job.layout.buckets().begin, weights.values);
  // Only a whole export ends a wait for room, since each try may get some way.
  if (!written.ok() && !context_.Check(written)) Start();
}

void Exporter::OnReply(const InquiryReply& reply) {
  if (pulling_) pulling_->OnReply(reply);
}

void Exporter::Reset() {
  pulling_.reset();
  writing_ = false;
  // A job that has ended still elects one of the workers that finished the final lease.
  if (!context_.conclusion) final_lease_.reset();
}

bool Exporter::HandOut() {
  if (!context_.job->manifest.traits.collects_final_weights) return true;
  const Roster& roster = context_.roster;
  if (!final_lease_) {
    final_lease_ = {context_.term, LeaseKind::kCollect, context_.step(), 0, 1, 1};
    for (const auto& [id, peer] : roster.peers()) context_.messenger.SendOrder(id);
  }
  const size_t collectors = roster.Collectors(*final_lease_).size();
  // A script's last lines need one worker. The others are waited for only so long after it.
  if (collectors == 0) uncollected_at_ = context_.awake;
  const absl::Duration patience = absl::Seconds(context_.config().cluster.reconnect_timeout_s);
  return collectors > 0 &&
         (collectors == roster.workers() || context_.awake - uncollected_at_ > patience);
}

void Exporter::OnPull(PeerId worker, const Pull& pull) {
  if (!final_lease_ || !context_.recorder.HasBest()) return;
  const ChunkLayout& layout = context_.job->layout;
  if (!layout.Contains(pull.chunk)) return;
  const absl::StatusOr<Payload> values =
      context_.recorder.ReadBest(layout.Offset(pull.chunk), layout.Size(pull.chunk));
  if (!context_.Check(values.status())) return;
  context_.messenger.Send(worker, Weights{pull.chunk, context_.step(), *values});
}

}  // namespace shoal::ps
