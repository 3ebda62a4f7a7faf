#ifndef COMMON_PROTOCOL_TRANSFER_H_
#define COMMON_PROTOCOL_TRANSFER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"

namespace shoal {

// What one process may have under way with one server.
inline constexpr int64_t kPeerCreditBytes = 4 << 20;

// The chunk that a message is about. All messages about one chunk must take one connection, so that
// an Inquiry and its reply cannot overtake them.
inline std::optional<int> ChunkOf(const Body& body) {
  return std::visit(
      [](const auto& message) -> std::optional<int> {
        if constexpr (requires { message.chunk; }) return message.chunk;
        return std::nullopt;
      },
      body);
}

// An inquiry's serial is the time at which it was sent, in Node::awake.
inline Inquiry InquiryAt(int chunk, absl::Duration now) {
  return {chunk, static_cast<uint64_t>(absl::ToInt64Nanoseconds(now))};
}

// Whether `reply` shows that a message which left at `sent_at`, and is unanswered, was lost.
inline bool ShowsLoss(const InquiryReply& reply, absl::Duration sent_at) {
  return !reply.pull_waits && reply.serial > InquiryAt(reply.chunk, sent_at).serial;
}

// Paces one pass over some chunks, each a request to its shard and an answer. It keeps what is
// under way within a byte credit, since ZeroMQ's queues count only messages. Silence may mean a
// slow link as well as a loss, so it only inquires of a silent shard, and repeats a request once a
// reply has overtaken its answer. Times are Node::awake.
class Transfer {
 public:
  // The credit is for each shard; one chunk is always allowed. The transfer starts with no chunks.
  Transfer(int shards, int64_t credit_bytes);
  // Starts with `chunks`, or only those of `only_shard`, at four bytes a parameter.
  Transfer(const ChunkRange& chunks, int shards, int64_t credit_bytes, absl::Duration now,
           std::optional<int> only_shard = std::nullopt);

  // Each shard is asked for its chunks in the order in which they were added, each only once.
  void Add(int chunk, int64_t bytes, absl::Duration now);
  // Adds `chunks` as the constructor does.
  void Add(const ChunkRange& chunks, absl::Duration now,
           std::optional<int> only_shard = std::nullopt);
  void DropUnsent();
  // Asks for nothing more, not even again: done() then says that nothing is on its way.
  void Cancel();

  // The chunks to ask for now.
  std::vector<int> TakeDue(absl::Duration now);
  // The inquiries to send now, each to the shard of its chunk.
  std::vector<Inquiry> TakeInquiries(absl::Duration now);
  void OnReply(const InquiryReply& reply);
  // Makes an awaited chunk due again, because its answer was of no use.
  void Repeat(int chunk);

  bool Awaits(int chunk) const;
  // Records an answer. False if the chunk was not being waited for.
  bool Answer(int chunk, absl::Duration now);

  // Whether every chunk that was added so far has been answered.
  bool done() const { return unanswered_ == 0; }
  // If chunks were added in rising order, every one before this has been answered.
  int FirstUnanswered() const;

  bool AwaitsShard(int shard) const { return !peers_[shard].in_flight.empty(); }
  // A shard that has owed an answer for longer than `timeout`.
  std::optional<int> SilentShard(absl::Duration now, absl::Duration timeout) const;

 private:
  struct Request {
    int chunk;
    int64_t bytes;
    absl::Duration sent_at;
    bool lost = false;
  };
  struct PeerState {
    void RestartSilenceTimer(absl::Duration now);

    std::vector<Request> queue;
    size_t sent = 0;  // How many requests of the queue have been sent.
    std::vector<Request> in_flight;
    int64_t bytes_in_flight = 0;
    absl::Duration last_answer;
    absl::Duration inquire_at;
    absl::Duration inquiry_interval;
  };

  int ShardOf(int chunk) const {
    return ChunkLayout::ShardOf(chunk, static_cast<int>(peers_.size()));
  }
  // Returns the chunk's request, or null unless the chunk is awaited.
  Request* Find(int chunk);

  int64_t credit_bytes_;
  bool cancelled_ = false;
  int end_ = 0;
  int unanswered_ = 0;
  std::vector<PeerState> peers_;  // One for each shard.
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_TRANSFER_H_
