#include "ps/coordinator/exporter.h"

namespace shoal::ps {

void Exporter::StartIfWanted(bool last) {
  if (context_.recorder.WantsWeights(last)) Start();
}

void Exporter::Start() {
  pulling_.emplace(context_.job->layout.all(), context_.placement->slots.size(), kPeerCreditBytes,
                   context_.awake);
}

bool Exporter::Continue() {
  if (!pulling_) return !context_.conclusion;
  context_.SendDue(*pulling_, context_.placement->slots,
                   [this](int chunk) { return Pull{chunk, context_.step()}; });
  if (!pulling_->done()) return false;
  pulling_.reset();
  if (!context_.Check(context_.recorder.OnAllWeights())) Start();
  return !busy();
}

void Exporter::OnWeights(const Weights& weights) {
  const ChunkLayout& layout = context_.job->layout;
  if (!pulling_ || context_.conclusion || weights.version != context_.step() ||
      !layout.Fits(weights.chunk, weights.values.size(), sizeof(float)) ||
      !pulling_->Answer(weights.chunk, context_.awake)) {
    return;
  }
  const absl::Status written =
      context_.recorder.OnWeights(layout.Offset(weights.chunk), weights.values);
  // Only a whole export ends a wait for room, since each try may get some way.
  if (!written.ok() && !context_.Check(written)) Start();
}

void Exporter::OnReply(const InquiryReply& reply) {
  if (pulling_) pulling_->OnReply(reply);
}

void Exporter::Reset() {
  pulling_.reset();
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
