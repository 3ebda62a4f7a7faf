#ifndef PS_SHARD_SHARD_NODE_H_
#define PS_SHARD_SHARD_NODE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "common/protocol/member.h"
#include "common/protocol/transfer.h"
#include "ps/shard/shard.h"

namespace shoal::ps {

// A server's side of the protocol: fills its copies, takes pushes, forwards sums to its backup,
// answers readers, and follows the coordinator's commits.
class ShardNode : public Member {
 public:
  ShardNode(PeerId id, Hello hello, absl::Duration join_timeout, StoreFactory make_store);

  // Asks to be let go, and serves on until the coordinator has a checkpoint.
  void Interrupt() override;
  void OutOfMemory() override;

  // Whether the coordinator has given this server an order, and so counts it as a member.
  bool enrolled() const { return enrolled_; }

  // Adds the gradients among messages that have arrived together, so that a store can use several
  // threads. Each message must still go through Receive, which acknowledges it. To the protocol,
  // these pushes have merely overtaken the other messages.
  void AbsorbAhead(absl::Span<const Message> messages);

  // Returns copy 0 or 1, or null if the server has no such copy.
  const Shard* copy(int number) const {
    return number < std::ssize(copies_) ? &copies_[number].shard : nullptr;
  }

 private:
  struct Copy {
    Shard shard;
    PeerId source = 0;
    std::optional<Transfer> filling;
  };
  // Requests for a later version. The key is the reader and the chunk.
  template <typename Request>
  using Waiting = std::map<std::pair<PeerId, int>, Request>;

  void OnJobMessage(const Message& message) override;
  void Report() override;
  void OnTick() override;

  void Fence(uint64_t term);
  void OnShardSetup(const ShardSetup& setup);
  void OnShardOrder(const ShardOrder& order);
  void OnTransferMessage(const Message& message);
  // AnswerPull and AnswerFetch return false if the request should wait for a later version.
  bool AnswerPull(PeerId reader, const Pull& pull);
  bool AnswerFetch(PeerId reader, const FetchState& fetch);
  // Sends what a store has computed or accepted, or leaves the job if a store has failed.
  void SendResult(PeerId to, Body body);
  void Advance();
  void ForwardSum();
  void ForgetSum();
  bool placed() const { return placed_term_ == term_ && !copies_.empty(); }
  bool sum_is_replicated() const;
  Copy* CopyOf(int chunk);

  StoreFactory make_store_;
  bool enrolled_ = false;
  std::optional<absl::Duration> interrupted_at_;
  uint64_t order_sequence_ = 0;
  uint64_t report_sequence_ = 0;

  // The server's placement and copies outlast a fence, since the next term may go on from them.
  uint64_t placed_term_ = 0;
  int slot_ = -1;
  std::vector<Endpoint> servers_;
  std::vector<Copy> copies_;
  Commit last_commit_;

  // The progress of copy 0's summed step: its transfer to the backup, and its norms. These are kept
  // because a store may have to wait for a device to give them, which no heartbeat may do.
  std::optional<Transfer> forwarding_;
  std::optional<ShardSum> summary_;
  std::optional<std::vector<TensorNorms>> tensor_norms_;

  Waiting<Pull> waiting_pulls_;
  Waiting<FetchState> waiting_fetches_;
  // The state at the last Advance. A change makes a report or a waiting request due.
  std::vector<int64_t> known_versions_;
  bool known_replicated_ = false;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_SHARD_NODE_H_
