#ifndef PS_SHARD_SUM_FORWARDING_H_
#define PS_SHARD_SUM_FORWARDING_H_

#include <cstdint>
#include <vector>

#include "absl/time/time.h"
#include "common/protocol/transfer.h"
#include "ps/shard/shard.h"

namespace shoal::ps {

// Sends one step's sum from a shard's primary to its backup, as one lease. Only finished sums go
// there. Were the backup to add the pushes itself, in another order, the copies would drift apart.
class SumForwarding {
 public:
  // `primary` is shard `shard` of `shards`, and must be summed.
  SumForwarding(const Shard& primary, int shard, int shards, uint64_t term, absl::Duration now);

  // Returns what to send to the backup now. `primary` must still have the same sum.
  std::vector<Body> TakeDue(const Shard& primary, absl::Duration now);
  void OnAck(const PushAck& ack, absl::Duration now);
  void OnReply(const InquiryReply& reply) { transfer_.OnReply(reply); }

  // Whether the backup has all of the sum.
  bool done() const { return transfer_.done(); }

 private:
  Lease whole_step_;
  Transfer transfer_;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_SUM_FORWARDING_H_
