#include "worker/client/device_exchange.h"

namespace shoal::worker {
namespace {

// The chunk that a message about all chunks names.
constexpr int kAllChunks = 0;

}  // namespace

void DeviceExchange::Begin(Body request, absl::Duration now) {
  request_ = std::move(request);
  transfer_.Add(kAllChunks, /*bytes=*/0, now);
}

void DeviceExchange::BeginPull(int64_t oldest_version, absl::Duration now) {
  Begin(Pull{kAllChunks, oldest_version, {.on_devices = true}}, now);
}

bool DeviceExchange::Accept(const Weights& weights, absl::Duration now) {
  const Pull* pull = request_ ? std::get_if<Pull>(&*request_) : nullptr;
  // An older version answers a pull for an earlier lease.
  if (pull == nullptr || weights.version < pull->min_version ||
      !transfer_.Answer(weights.chunk, now)) {
    return false;
  }
  request_.reset();
  weights_ = weights.values;
  read_version_ = weights.version;
  return true;
}

void DeviceExchange::BeginPush(Payload gradient, std::shared_ptr<const void> owner,
                               absl::Duration now) {
  const auto bytes = gradient.As<char>();
  // A pair destroys its second member first.
  const auto both = std::make_shared<std::pair<std::shared_ptr<const void>, Payload>>(
      std::move(owner), std::move(gradient));
  Begin(Push{lease_, kAllChunks, read_version_, Payload(both, bytes), {.on_devices = true}}, now);
}

void DeviceExchange::Acknowledge() {
  if (request_ && std::holds_alternative<Push>(*request_)) Cancel();
}

void DeviceExchange::Cancel() {
  if (std::exchange(request_, std::nullopt)) transfer_ = Transfer(/*shards=*/1, /*credit_bytes=*/0);
}

std::optional<Body> DeviceExchange::TakeDue(absl::Duration now) {
  return transfer_.TakeDue(now).empty() ? std::nullopt : request_;
}

}  // namespace shoal::worker
