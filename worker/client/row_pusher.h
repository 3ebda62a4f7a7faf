#ifndef WORKER_CLIENT_ROW_PUSHER_H_
#define WORKER_CLIENT_ROW_PUSHER_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/time/time.h"
#include "common/protocol/messages.h"
#include "common/protocol/transfer.h"

namespace shoal::worker {

// Pushes one lease's rows: a PushRows to each shard, or a Push for each bucket of initial rows. It
// keeps each message until it is acknowledged. Times are Node::awake.
class RowPusher {
 public:
  // `transfer` has no chunks yet.
  explicit RowPusher(Transfer transfer) : transfer_(std::move(transfer)) {}

  // `push` is the only message with its chunk number.
  void Add(Body push, absl::Duration now);
  // Sends no further message. Those that were sent are followed up until they are acknowledged.
  void DropUnsent();

  std::vector<Body> TakeDue(absl::Duration now);
  void Acknowledge(int chunk, absl::Duration now);

  Transfer& transfer() { return transfer_; }
  bool done() const { return transfer_.done(); }
  // The size of the payloads that are kept.
  int64_t kept_bytes() const { return kept_bytes_; }

 private:
  void Forget(int chunk);

  Transfer transfer_;
  absl::flat_hash_map<int, Body> kept_;  // The pushes, by chunk number.
  int64_t kept_bytes_ = 0;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_ROW_PUSHER_H_
