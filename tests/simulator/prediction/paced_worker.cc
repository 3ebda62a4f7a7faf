#include "tests/simulator/prediction/paced_worker.h"

#include <optional>

namespace shoal::simulator {

void PacedWorker::Continue() {
  if (node_.config() && !std::exchange(offered_, true)) {
    node_.MakeOffer(
        {{model_.parameters(), /*train_samples=*/job_.batch}, DeviceKind::kCpu, "paced"},
        absl::MakeSpan(weights_), worker::WeightsAccess::kCopy, nullptr);
  }
  while (const std::optional<Lease> lease = node_.TakeLease()) Begin(*lease);
  if (awaits_weights_) Forward();
}

void PacedWorker::Begin(const Lease& lease) {
  if (lease.kind == LeaseKind::kInitialize) return node_.Finish({}, absl::MakeConstSpan(zeros_));
  samples_ = lease.size();
  const int64_t passes = (samples_ + job_.micro_batch - 1) / job_.micro_batch;
  const double slowed = static_cast<double>(samples_) * (1 + job_.jitter * random_.Fraction());
  const double in_a_pass = slowed / static_cast<double>(passes);
  layer_forward_seconds_ = in_a_pass * job_.forward_seconds / static_cast<double>(job_.layers);
  layer_backward_seconds_ = in_a_pass * job_.backward_seconds / static_cast<double>(job_.layers);
  middle_seconds_ =
      (slowed - in_a_pass) * (job_.forward_seconds + job_.backward_seconds) + job_.lease_seconds;
  layer_ = 0;
  awaits_weights_ = true;
  node_.PullWeights(model_.unused());
}

void PacedWorker::Forward() {
  const std::optional<int64_t> ready = node_.WeightsReady(model_.LayerBegin(layer_ + 1));
  if (!ready) return;
  awaits_weights_ = false;
  if (*ready == worker::WorkerNode::kLost) {
    compute_(0, [this] { node_.Finish(); });
  } else if (++layer_ < job_.layers) {
    compute_(layer_forward_seconds_, [this] { awaits_weights_ = true; });
  } else {
    compute_(layer_forward_seconds_ + middle_seconds_, [this] { Backward(job_.layers - 1); });
  }
}

void PacedWorker::Backward(int64_t layer) {
  compute_(layer_backward_seconds_, [this, layer] {
    if (layer == 0) return node_.Finish({.tally = {1, samples_}}, absl::MakeConstSpan(zeros_));
    node_.Release(absl::MakeConstSpan(zeros_), model_.LayerBegin(layer));
    Backward(layer - 1);
  });
}

}  // namespace shoal::simulator
