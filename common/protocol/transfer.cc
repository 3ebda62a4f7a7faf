#include "common/protocol/transfer.h"

#include <algorithm>
#include <utility>

namespace shoal {
namespace {

// Silence more often means a slow link or a long update than a loss, so inquiries back off.
constexpr absl::Duration kFirstInquiry = absl::Seconds(1);
constexpr absl::Duration kLongestInquiryInterval = absl::Seconds(8);
// Well under the number of messages that ZeroMQ queues for a peer.
constexpr size_t kMaxWindow = 64;

}  // namespace

Transfer::Transfer(int shards, int64_t credit_bytes)
    : credit_bytes_(credit_bytes), peers_(shards) {}

Transfer::Transfer(const ChunkRange& chunks, int shards, int64_t credit_bytes, absl::Duration now,
                   std::optional<int> only_shard)
    : Transfer(shards, credit_bytes) {
  Add(chunks, now, only_shard);
}

void Transfer::Add(const ChunkRange& chunks, absl::Duration now, std::optional<int> only_shard) {
  end_ = std::max(end_, chunks.end);
  for (int chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    if (only_shard && *only_shard != ShardOf(chunk)) continue;
    Add(chunk, chunks.chunk_size * int64_t{sizeof(float)}, now);
  }
}

void Transfer::PeerState::RestartSilenceTimer(absl::Duration now) {
  last_answer = now;
  inquiry_interval = kFirstInquiry;
  inquire_at = now + kFirstInquiry;
}

void Transfer::Add(int chunk, int64_t bytes, absl::Duration now) {
  PeerState& peer = peers_[ShardOf(chunk)];
  if (peer.in_flight.empty()) peer.RestartSilenceTimer(now);
  peer.queue.push_back({chunk, bytes});
  end_ = std::max(end_, chunk + 1);
  ++unanswered_;
}

void Transfer::DropUnsent() {
  for (PeerState& peer : peers_) {
    unanswered_ -= static_cast<int>(peer.queue.size() - peer.sent);
    peer.queue.resize(peer.sent);
  }
}

void Transfer::Cancel() {
  DropUnsent();
  cancelled_ = true;
  for (PeerState& peer : peers_) {
    unanswered_ -= static_cast<int>(
        std::erase_if(peer.in_flight, [](const Request& request) { return request.lost; }));
  }
}

std::vector<int> Transfer::TakeDue(absl::Duration now) {
  std::vector<int> due;
  for (PeerState& peer : peers_) {
    for (Request& request : peer.in_flight) {
      if (!std::exchange(request.lost, false)) continue;
      request.sent_at = now;
      due.push_back(request.chunk);
    }
    for (; peer.sent < peer.queue.size() && peer.in_flight.size() < kMaxWindow; ++peer.sent) {
      const Request& next = peer.queue[peer.sent];
      if (!peer.in_flight.empty() && peer.bytes_in_flight + next.bytes > credit_bytes_) break;
      peer.in_flight.push_back({next.chunk, next.bytes, now});
      peer.bytes_in_flight += next.bytes;
      due.push_back(next.chunk);
    }
  }
  return due;
}

std::vector<Inquiry> Transfer::TakeInquiries(absl::Duration now) {
  std::vector<Inquiry> inquiries;
  for (PeerState& peer : peers_) {
    if (peer.in_flight.empty() || now < peer.inquire_at) continue;
    for (const Request& request : peer.in_flight) {
      inquiries.push_back(InquiryAt(request.chunk, now));
    }
    peer.inquiry_interval = std::min(2 * peer.inquiry_interval, kLongestInquiryInterval);
    peer.inquire_at = now + peer.inquiry_interval;
  }
  return inquiries;
}

void Transfer::OnReply(const InquiryReply& reply) {
  Request* request = Find(reply.chunk);
  if (request != nullptr && ShowsLoss(reply, request->sent_at)) request->lost = true;
  if (cancelled_) Cancel();
}

void Transfer::Repeat(int chunk) {
  if (Request* request = Find(chunk)) request->lost = true;
}

Transfer::Request* Transfer::Find(int chunk) {
  if (!Awaits(chunk)) return nullptr;
  return &*std::ranges::find(peers_[ShardOf(chunk)].in_flight, chunk, &Request::chunk);
}

bool Transfer::Awaits(int chunk) const {
  return chunk >= 0 &&
         std::ranges::count(peers_[ShardOf(chunk)].in_flight, chunk, &Request::chunk) > 0;
}

bool Transfer::Answer(int chunk, absl::Duration now) {
  if (!Awaits(chunk)) return false;
  PeerState& peer = peers_[ShardOf(chunk)];
  const auto request = std::ranges::find(peer.in_flight, chunk, &Request::chunk);
  peer.bytes_in_flight -= request->bytes;
  peer.in_flight.erase(request);
  peer.RestartSilenceTimer(now);
  --unanswered_;
  return true;
}

int Transfer::FirstUnanswered() const {
  int first = end_;
  for (const PeerState& peer : peers_) {
    if (!peer.in_flight.empty()) first = std::min(first, peer.in_flight.front().chunk);
    if (peer.sent < peer.queue.size()) first = std::min(first, peer.queue[peer.sent].chunk);
  }
  return first;
}

std::optional<int> Transfer::SilentShard(absl::Duration now, absl::Duration timeout) const {
  for (size_t shard = 0; shard < peers_.size(); ++shard) {
    const PeerState& peer = peers_[shard];
    if (!peer.in_flight.empty() && now - peer.last_answer > timeout) return shard;
  }
  return std::nullopt;
}

}  // namespace shoal
