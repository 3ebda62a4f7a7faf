#include "tests/simulator/wire.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "common/protocol/transfer.h"
#include "tests/simulator/describe.h"

namespace shoal::simulator {
namespace {

// Like Network, uses one connection to the coordinator and else several, of which a chunk keeps
// one.
int ConnectionOf(const Message& message) {
  constexpr int kConnections = 3;
  if (message.from == kCoordinator || message.to == kCoordinator) return 0;
  return ChunkOf(message.body).value_or(0) % kConnections;
}

}  // namespace

void Wire::Send(Message message) {
  const Sharing sharing = links_[message.from].Describe(message);
  if (sharing.reference) *PayloadOf(message.body) = {};
  for (const auto& [cut, until] : cuts_) {
    if (world_.now() < until && cut(message.from, message.to)) {
      return world_.Count("message: cut off");
    }
  }
  if (world_.random().Chance(faults_.loss)) {
    if (world_.tracing()) world_.Trace(Describe(message));
    return world_.Count("message: lost");
  }
  if (world_.random().Chance(faults_.duplication)) {
    world_.Count("message: repeated");
    Launch(message, sharing);
  }
  Launch(std::move(message), sharing);
}

absl::Duration Wire::Enqueue(const Message& message) {
  if (bytes_per_second_ == 0) return latency_;
  absl::Duration through = world_.now();
  if (const Payload* payload = PayloadOf(message.body)) {
    const absl::Duration time =
        absl::Seconds(static_cast<double>(payload->size()) / bytes_per_second_);
    absl::Duration& sent = sent_until_[message.from];
    absl::Duration& received = received_until_[message.to];
    sent = std::max(sent, world_.now()) + time;
    through = received = std::max(received + time, sent);
    if (through - world_.now() > absl::Seconds(1)) world_.Count("payload: queued for over 1 s");
  }
  absl::Duration& arrival = last_arrivals_[{message.from, message.to, ConnectionOf(message)}];
  arrival = std::max(arrival, through + latency_);
  return arrival - world_.now();
}

void Wire::Launch(Message message, const Sharing& sharing) {
  Random& random = world_.random();
  absl::Duration delay = Enqueue(message);
  if (random.Chance(faults_.lateness)) {
    world_.Count("message: late");
    delay += random.Seconds(0.001, faults_.most_late_s);
  }
  std::shared_ptr<std::vector<char>> sent;
  if (const Payload* payload = PayloadOf(message.body)) {
    sent = std::make_shared<std::vector<char>>(payload->bytes().begin(), payload->bytes().end());
  }
  world_.After(
      delay, [this, sharing, sent = std::move(sent), message = std::move(message)]() mutable {
        if (Payload* payload = PayloadOf(message.body)) {
          const Payload copy(sent, absl::MakeConstSpan(*sent));
          if (payload->bytes() != copy.bytes()) {
            world_.Fail(absl::StrCat("a lent payload was overwritten: ", Describe(message)));
          }
          *payload = copy;
        }
        if (!links_[message.to].Resolve(sharing, absl::UnixEpoch() + world_.now(), message)) return;
        if (sharing.reference) {
          world_.Count(PayloadOf(message.body)->Intact() ? "payload: shared"
                                                         : "payload: changed before it was read");
        }
        ++arrivals_;
        arrive_(std::move(message));
      });
}

void Wire::Partition(Cut cut, absl::Duration duration) {
  cuts_.emplace_back(std::move(cut), world_.now() + duration);
}

}  // namespace shoal::simulator
