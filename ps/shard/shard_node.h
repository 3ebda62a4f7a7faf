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

namespace shoal {

// A server's side of the protocol: fills its copies, takes pushes, forwards sums to its backup,
// answers readers, and follows the coordinator's commits.
class ShardNode : public Member {
 public:
  ShardNode(PeerId id, Hello hello, absl::Duration join_timeout, int threads);

  // Asks to be let go, and serves on until the coordinator has a checkpoint.
  void Interrupt() override;
  void OutOfMemory() override;

  // Copy 0 or 1; null if the server has no such copy.
  const Shard* copy(int number) const {
    return number < std::ssize(copies_) ? &copies_[number].shard : nullptr;
  }

 private:
  struct Copy {
    Shard shard;
    PeerId source = 0;
    std::optional<Transfer> filling;
  };
  // By reader and chunk.
  template <typename Request>
  using Waiting = std::map<std::pair<PeerId, int>, Request>;

  void OnJobMessage(const Message& message) override;
  void Report() override;
  void OnTick() override;

  void Fence(uint64_t term);
  void SetUp(const ShardSetup& setup);
  void OnShardOrder(const ShardOrder& order);
  void Serve(const Message& message);
  bool AnswerPull(PeerId reader, const Pull& pull);
  bool AnswerFetch(PeerId reader, const FetchState& fetch);
  void Advance();
  void Forward();
  bool placed() const { return placed_term_ == term_ && !copies_.empty(); }
  bool sum_is_safe() const;
  Copy* CopyOf(int chunk);

  int threads_;
  std::optional<absl::Duration> interrupted_at_;
  uint64_t order_sequence_ = 0;
  uint64_t report_sequence_ = 0;

  // What it holds. This outlasts a fence, since the next term may go on from it.
  uint64_t placed_term_ = 0;
  int slot_ = -1;
  std::vector<Endpoint> servers_;
  std::vector<Copy> copies_;
  Commit last_commit_;

  // Of copy 0's summed step.
  std::optional<Transfer> forwarding_;
  std::optional<std::vector<TensorNorms>> tensor_norms_;

  Waiting<Pull> waiting_pulls_;
  Waiting<FetchState> waiting_fetches_;
  // As of the last Advance: what a report or a waiting request could be due for.
  std::vector<int64_t> known_versions_;
  bool known_safe_ = false;
};

}  // namespace shoal

#endif  // PS_SHARD_SHARD_NODE_H_
