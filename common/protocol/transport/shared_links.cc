#include "common/protocol/transport/shared_links.h"

#include <atomic>
#include <cstring>
#include <optional>
#include <utility>

namespace shoal {
namespace {

// A silent peer whose memory is not mapped is forgotten. Its next message repeats all that is lost.
constexpr absl::Duration kForgetAfter = absl::Minutes(1);

uint64_t OffsetIn(const SharedSegment& segment, const void* address) {
  return static_cast<const std::byte*>(address) - segment.bytes().data();
}

std::optional<Payload> Find(const std::shared_ptr<const SharedSegment>& segment,
                            const Sharing::Reference& reference) {
  const absl::Span<const std::byte> all = segment->bytes();
  auto inside = [&](uint64_t offset, uint64_t size, uint64_t alignment) {
    return offset <= all.size() && size <= all.size() - offset && offset % alignment == 0;
  };
  if (!inside(reference.offset, reference.size, sizeof(float))) return std::nullopt;
  Payload::Home home;
  if (reference.stamp_value != 0) {
    if (!inside(reference.stamp_offset, sizeof(uint64_t), sizeof(uint64_t))) return std::nullopt;
    home.stamp = reinterpret_cast<const std::atomic<uint64_t>*>(&all[reference.stamp_offset]);
    home.stamp_value = reference.stamp_value;
  }
  return Payload(segment, all.subspan(reference.offset, reference.size), home);
}

Payload CopyOf(const Payload& payload) {
  const std::shared_ptr<std::byte[]> copy(new std::byte[payload.size()]);
  std::memcpy(copy.get(), payload.bytes().data(), payload.size());
  return {copy, absl::MakeConstSpan(copy.get(), payload.size())};
}

}  // namespace

Sharing SharedLinks::Describe(const Message& message) {
  const auto peer = peers_.find(message.to);
  Sharing sharing;
  if (peer != peers_.end() && peer->second.mapping) sharing.mapped = peer->second.offered;
  const Payload* payload = PayloadOf(message.body);
  if (payload == nullptr || payload->home().segment == nullptr) return sharing;
  const Payload::Home& home = payload->home();
  sharing.segment = home.segment->name();
  if (peer == peers_.end() || peer->second.has_mapped != sharing.segment->token) return sharing;
  sharing.reference = {OffsetIn(*home.segment, payload->bytes().data()), payload->size(),
                       home.stamp == nullptr ? 0 : OffsetIn(*home.segment, home.stamp),
                       home.stamp_value};
  shared_bytes_ += static_cast<int64_t>(payload->size());
  return sharing;
}

bool SharedLinks::Resolve(const Sharing& sharing, absl::Time now, Message& message) {
  if (sharing.mapped == 0 && !sharing.segment && !peers_.contains(message.from)) return true;
  Peer& peer = peers_[message.from];
  peer.last_heard = now;
  peer.has_mapped = sharing.mapped;
  if (!sharing.segment) return true;
  if (std::exchange(peer.offered, sharing.segment->token) != sharing.segment->token) {
    peer.mapping = SharedSegment::Open(*sharing.segment);
  }
  if (!sharing.reference) return true;

  Payload* const payload = PayloadOf(message.body);
  if (payload == nullptr || !peer.mapping) return false;
  const std::optional<Payload> shared = Find(peer.mapping, *sharing.reference);
  if (!shared) return false;
  shared_bytes_ += static_cast<int64_t>(shared->size());
  const bool in_place =
      message.to != kCoordinator && !std::holds_alternative<ChunkState>(message.body);
  *payload = in_place ? *shared : CopyOf(*shared);
  return in_place || shared->Intact();
}

void SharedLinks::Sweep(absl::Time now) {
  std::erase_if(peers_, [now](const auto& entry) {
    const Peer& peer = entry.second;
    return peer.mapping ? peer.mapping->Orphaned() : now - peer.last_heard > kForgetAfter;
  });
}

}  // namespace shoal
