#ifndef WORKER_CLIENT_ROW_PULLER_H_
#define WORKER_CLIENT_ROW_PULLER_H_

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"
#include "common/protocol/transfer.h"

namespace shoal::worker {

// One pull of rows: at most one request to each shard, and the answers. Times are Node::awake.
class RowPuller {
 public:
  struct Request {
    uint64_t serial;
    int64_t oldest_version;
    std::vector<Payload> ids;  // For each shard a row block in IdsForm, or an empty payload.
    // The shards from this one on are asked even if their block has no ids.
    int always_asks_from = std::numeric_limits<int>::max();
  };

  // `transfer` has no chunks yet.
  RowPuller(const ChunkLayout& layout, absl::Span<const TableSpec> tables, Request request,
            Transfer transfer, absl::Duration now);

  std::vector<PullRows> TakeDue(absl::Duration now);
  // Returns whether `rows` were awaited and are now kept. Others answer an earlier pull, repeat an
  // answer, or do not fit the request.
  bool Take(const PulledRows& rows, absl::Duration now);
  // Nothing more is asked for or kept, but answers that are on their way are still awaited.
  void Cancel();

  Transfer& transfer() { return transfer_; }
  // Whether nothing is on its way any more.
  bool done() const { return transfer_.done(); }
  // Gives up each shard's values. The pull must be done, and not cancelled.
  std::vector<Payload> TakeValues() { return std::move(values_); }

 private:
  int ShardOf(int chunk) const;

  Request request_;
  Transfer transfer_;
  std::vector<size_t> value_bytes_;  // The size that each shard's answer must have.
  std::vector<Payload> values_;
  bool cancelled_ = false;
};

}  // namespace shoal::worker

#endif  // WORKER_CLIENT_ROW_PULLER_H_
