#ifndef WORKER_CLIENT_DEVICE_EXCHANGE_H_
#define WORKER_CLIENT_DEVICE_EXCHANGE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "common/protocol/transfer.h"

namespace shoal::worker {

// One lease's pull and push under Packing::on_devices, each a single request to the job's only
// shard. It keeps neither payload longer than it must. Times are Node::awake.
class DeviceExchange {
 public:
  explicit DeviceExchange(const Lease& lease) : lease_(lease) {}

  void BeginPull(int64_t oldest_version, absl::Duration now);
  // Keeps `weights` if they answer the pull, and returns whether they do.
  bool Accept(const Weights& weights, absl::Duration now);
  // Gives up the accepted weights.
  std::optional<Payload> TakeWeights() { return std::exchange(weights_, std::nullopt); }
  // The version of the accepted weights.
  int64_t read_version() const { return read_version_; }

  // Needs accepted weights. Every copy of the pushed payload shares `owner`, and lets go of that
  // only after `gradient`.
  void BeginPush(Payload gradient, std::shared_ptr<const void> owner, absl::Duration now);
  void Acknowledge();

  // Forgets the request that is under way, if there is one.
  void Cancel();

  // Returns the request, if it is to be sent now.
  std::optional<Body> TakeDue(absl::Duration now);

  Transfer& transfer() { return transfer_; }
  bool idle() const { return !request_; }

 private:
  void Begin(Body request, absl::Duration now);

  Lease lease_;
  std::optional<Body> request_;  // The Pull or Push that is unanswered.
  Transfer transfer_{/*shards=*/1, /*credit_bytes=*/0};
  std::optional<Payload> weights_;
  int64_t read_version_ = 0;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_DEVICE_EXCHANGE_H_
