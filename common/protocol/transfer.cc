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
    : credit_bytes_(credit_bytes), lanes_(shards) {}

Transfer::Transfer(const ChunkRange& chunks, int shards, int64_t credit_bytes, absl::Duration now,
                   std::optional<int> only_shard)
    : Transfer(shards, credit_bytes) {
  end_ = chunks.end;
  for (int chunk = chunks.begin; chunk < chunks.end; ++chunk) {
    if (only_shard && *only_shard != ChunkLayout::ShardOf(chunk, shards)) continue;
    Add(chunk, chunks.chunk_size * int64_t{sizeof(float)}, now);
  }
}

void Transfer::Lane::RestartSilenceTimer(absl::Duration now) {
  last_answer = now;
  inquiry_interval = kFirstInquiry;
  inquire_at = now + kFirstInquiry;
}

void Transfer::Add(int chunk, int64_t bytes, absl::Duration now) {
  Lane& lane = lanes_[LaneOf(chunk)];
  if (lane.under_way.empty()) lane.RestartSilenceTimer(now);
  lane.queue.push_back({chunk, bytes});
  end_ = std::max(end_, chunk + 1);
  ++unanswered_;
}

void Transfer::DropUnsent() {
  for (Lane& lane : lanes_) {
    unanswered_ -= static_cast<int>(lane.queue.size() - lane.sent);
    lane.queue.resize(lane.sent);
  }
}

void Transfer::Cancel() {
  DropUnsent();
  cancelled_ = true;
  for (Lane& lane : lanes_) {
    unanswered_ -= static_cast<int>(
        std::erase_if(lane.under_way, [](const Request& request) { return request.lost; }));
  }
}

std::vector<int> Transfer::TakeDue(absl::Duration now) {
  std::vector<int> due;
  for (Lane& lane : lanes_) {
    for (Request& request : lane.under_way) {
      if (!std::exchange(request.lost, false)) continue;
      request.sent_at = now;
      due.push_back(request.chunk);
    }
    for (; lane.sent < lane.queue.size() && lane.under_way.size() < kMaxWindow; ++lane.sent) {
      const Request& next = lane.queue[lane.sent];
      if (!lane.under_way.empty() && lane.bytes_under_way + next.bytes > credit_bytes_) break;
      lane.under_way.push_back({next.chunk, next.bytes, now});
      lane.bytes_under_way += next.bytes;
      due.push_back(next.chunk);
    }
  }
  return due;
}

std::vector<Inquiry> Transfer::TakeInquiries(absl::Duration now) {
  std::vector<Inquiry> inquiries;
  for (Lane& lane : lanes_) {
    if (lane.under_way.empty() || now < lane.inquire_at) continue;
    for (const Request& request : lane.under_way) {
      inquiries.push_back(InquiryAt(request.chunk, now));
    }
    lane.inquiry_interval = std::min(2 * lane.inquiry_interval, kLongestInquiryInterval);
    lane.inquire_at = now + lane.inquiry_interval;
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
  return &*std::ranges::find(lanes_[LaneOf(chunk)].under_way, chunk, &Request::chunk);
}

bool Transfer::Awaits(int chunk) const {
  return chunk >= 0 &&
         std::ranges::count(lanes_[LaneOf(chunk)].under_way, chunk, &Request::chunk) > 0;
}

bool Transfer::Answer(int chunk, absl::Duration now) {
  if (!Awaits(chunk)) return false;
  Lane& lane = lanes_[LaneOf(chunk)];
  const auto request = std::ranges::find(lane.under_way, chunk, &Request::chunk);
  lane.bytes_under_way -= request->bytes;
  lane.under_way.erase(request);
  lane.RestartSilenceTimer(now);
  --unanswered_;
  return true;
}

int Transfer::FirstUnanswered() const {
  int first = end_;
  for (const Lane& lane : lanes_) {
    if (!lane.under_way.empty()) first = std::min(first, lane.under_way.front().chunk);
    if (lane.sent < lane.queue.size()) first = std::min(first, lane.queue[lane.sent].chunk);
  }
  return first;
}

std::optional<int> Transfer::SilentShard(absl::Duration now, absl::Duration timeout) const {
  for (size_t shard = 0; shard < lanes_.size(); ++shard) {
    const Lane& lane = lanes_[shard];
    if (!lane.under_way.empty() && now - lane.last_answer > timeout) return shard;
  }
  return std::nullopt;
}

}  // namespace shoal
