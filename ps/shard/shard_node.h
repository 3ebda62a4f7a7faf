#ifndef PS_SHARD_SHARD_NODE_H_
#define PS_SHARD_SHARD_NODE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "common/protocol/member.h"
#include "ps/shard/copy_filling.h"
#include "ps/shard/former_copies.h"
#include "ps/shard/part_saving.h"
#include "ps/shard/read_requests.h"
#include "ps/shard/shard.h"
#include "ps/shard/sum_forwarding.h"
#include "ps/table/shortage_forecast.h"

namespace shoal::ps {

// What a server's tables may use of its machine.
struct TableResources {
  int threads = 1;
  MemoryProbe free_memory;  // Without it, the server never sees a shortage coming.
};

// A server's side of the protocol: fills its copies, takes pushes, forwards sums to its backup,
// answers readers, and follows the coordinator's commits.
class ShardNode : public Member {
 public:
  // Without `files`, which must outlive the node, checkpoints go through the coordinator.
  ShardNode(PeerId id, Hello hello, absl::Duration join_timeout, StoreFactory make_store,
            TableResources resources = {}, PartArchive* files = nullptr);

  // Asks to be let go, and serves on until other servers or a checkpoint have its state. That may
  // take any time, as long as it never goes for cluster.reconnect_timeout_s without fetching from
  // here.
  void Interrupt() override;
  void OutOfMemory() override;

  // Whether the coordinator has given this server an order, and so counts it as a member.
  bool enrolled() const { return enrolled_; }
  // A count that rises while a checkpoint or a new copy is taking this server's state.
  int64_t answered_fetches() const { return answered_fetches_; }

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
    CopyFilling filling;
  };

  void OnJobMessage(const Message& message) override;
  void Report() override;
  void OnTick() override;

  void Fence(uint64_t term);
  void OnShardSetup(const ShardSetup& setup);
  // Whether the copies that `setup` has the server keep are of the cut that it names.
  bool FitsKeptCopies(const ShardSetup& setup) const;
  // Takes the copies that `setup` goes on from, and frees all others.
  FormerCopies TakeCopies(const ShardSetup& setup);
  void CopyWhatStays();
  // Keeps the routes to the coordinator and to the servers that this one has to reach.
  void SetRoutes();
  void AddCopy(const ShardSetup& setup, const Optimizer& optimizer);
  // Goes on with the reading and the writing of checkpoints.
  void UseFiles();
  // Call when a checkpoint or a new copy has taken some of this server's state.
  void OnStateGiven();
  void OnShardOrder(const ShardOrder& order);
  void OnTransferMessage(const Message& message);
  void OnPush(PeerId sender, const Push& push);
  void OnRead(PeerId reader, const ReadRequest& request);
  // Returns false if the request should wait for a later version.
  bool Answer(PeerId reader, const ReadRequest& request);
  // Sends what a store has computed or accepted, or leaves the job if a store has failed or the
  // rows are too many for a message.
  void SendResult(PeerId to, Body body);
  // Call when the tables may have grown.
  void WatchMemory();
  // Leaves the job, unless the memory is lacking for a move, which the job can give up instead.
  void OnNoRoom(const absl::Status& cause);
  void Advance();
  void ForwardSum();
  void ForgetSum();
  bool placed() const { return placed_term_ == term_ && !copies_.empty(); }
  bool sum_is_replicated() const;
  // Returns the copy that a chunk, a bucket or a number of rows belongs to, or null.
  Copy* CopyOf(int number);

  StoreFactory make_store_;
  TableResources resources_;
  PartArchive* files_;
  PartSaving saving_{files_};
  bool enrolled_ = false;
  // When the server was asked to end, or last gave out state after that.
  std::optional<absl::Duration> awaits_checkpoint_since_;
  int64_t answered_fetches_ = 0;
  uint64_t order_sequence_ = 0;
  uint64_t report_sequence_ = 0;

  // The server's placement and copies outlast a fence, since the next term may go on from them.
  uint64_t placed_term_ = 0;
  int slot_ = -1;
  std::vector<Endpoint> servers_;
  std::vector<Copy> copies_;
  Commit last_commit_;
  ShortageForecast forecast_;
  // These two are set only while shards move: see ShardSetup::hands_over and givers.
  std::optional<FormerCopies> former_;
  std::vector<Endpoint> givers_;
  absl::Status move_failure_;  // Why the new copies are not being filled any more, if they are not.

  std::optional<int64_t> free_bytes_;
  absl::Duration next_memory_reading_;

  // The progress of copy 0's summed step: its transfer to the backup, and its norms. These are kept
  // because a store may have to wait for a device to give them, which no heartbeat may do.
  std::optional<SumForwarding> forwarding_;
  std::optional<ShardSum> summary_;
  std::optional<std::vector<TensorNorms>> tensor_norms_;

  WaitingReads waiting_reads_;
  // The state at the last Advance. A change makes a report or a waiting request due.
  std::vector<int64_t> known_versions_;
  bool known_replicated_ = false;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_SHARD_NODE_H_
