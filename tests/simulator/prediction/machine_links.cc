#include "tests/simulator/prediction/machine_links.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace shoal::simulator {
namespace {

// Shorter segments share a link more finely, and take longer to simulate.
constexpr double kSegmentSeconds = 100e-6;
constexpr int64_t kShortestSegmentBytes = 16 << 10;
constexpr int64_t kLongestSegmentBytes = 256 << 10;

}  // namespace

MachineLinks::MachineLinks(World& world, int machines, double bytes_per_second,
                           absl::Duration latency)
    : world_(world),
      bytes_per_second_(bytes_per_second),
      latency_(latency),
      segment_bytes_(std::clamp<int64_t>(std::llround(bytes_per_second * kSegmentSeconds),
                                         kShortestSegmentBytes, kLongestSegmentBytes)),
      // This much under way lets a single connection fill its link.
      window_bytes_(2 * segment_bytes_ +
                    std::llround(bytes_per_second * absl::ToDoubleSeconds(latency))),
      machines_(machines) {}

void MachineLinks::Send(Connection& connection, int64_t bytes, std::function<void()> arrive) {
  if (bytes == 0 && connection.parcels_.empty()) return world_.After(latency_, std::move(arrive));
  connection.parcels_.push_back({connection.given_ += bytes, std::move(arrive)});
  AskForTurn(connection);
}

void MachineLinks::AskForTurn(Connection& connection) {
  if (connection.has_turn_ || connection.sent_ == connection.given_ ||
      connection.sent_ - connection.received_ >= window_bytes_) {
    return;
  }
  connection.has_turn_ = true;
  Machine& sender = machines_[connection.from_];
  sender.turns.push_back(&connection);
  if (sender.turns.size() == 1) SendSegment(sender);
}

void MachineLinks::SendSegment(Machine& sender) {
  Connection& connection = *sender.turns.front();
  const int64_t bytes = std::min(segment_bytes_, connection.given_ - connection.sent_);
  const absl::Duration time = absl::Seconds(static_cast<double>(bytes) / bytes_per_second_);
  const int64_t end = connection.sent_ += bytes;
  absl::Duration& received = machines_[connection.to_].receives_until;
  received = std::max(received, world_.now() + latency_) + time;
  world_.After(received - world_.now(), [this, &connection, end] { OnSegment(connection, end); });
  world_.After(time, [this, &sender] {
    Connection& done = *sender.turns.front();
    sender.turns.pop_front();
    if (!sender.turns.empty()) SendSegment(sender);
    done.has_turn_ = false;
    AskForTurn(done);
  });
}

void MachineLinks::OnSegment(Connection& connection, int64_t end) {
  connection.received_ = end;
  while (!connection.parcels_.empty() && connection.parcels_.front().end <= end) {
    const std::function<void()> arrive = std::move(connection.parcels_.front().arrive);
    connection.parcels_.pop_front();
    arrive();
  }
  AskForTurn(connection);
}

}  // namespace shoal::simulator
