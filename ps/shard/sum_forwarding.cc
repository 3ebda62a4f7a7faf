#include "ps/shard/sum_forwarding.h"

namespace shoal::ps {

SumForwarding::SumForwarding(const Shard& primary, int shard, int shards, uint64_t term,
                             absl::Duration now)
    : whole_step_{term, LeaseKind::kTrain, primary.version() + 1, 0, 1, 1},
      transfer_(shards, kPeerCreditBytes) {
  // The rows go first, since the backup takes longest to add them. They count as one chunk.
  if (primary.sums_rows()) {
    transfer_.Add(*primary.rows_number(), ChunkLayout::kMaxChunkSize * int64_t{sizeof(float)}, now);
  }
  transfer_.Add(primary.layout().trained(), now, shard);
}

std::vector<Body> SumForwarding::TakeDue(const Shard& primary, absl::Duration now) {
  std::vector<Body> due;
  for (const int number : transfer_.TakeDue(now)) {
    if (number == primary.rows_number()) {
      due.emplace_back(PushRows{whole_step_, number, primary.version(), primary.Sum(number)});
    } else {
      due.emplace_back(Push{whole_step_, number, primary.version(), primary.Sum(number)});
    }
  }
  for (const Inquiry& inquiry : transfer_.TakeInquiries(now)) due.emplace_back(inquiry);
  return due;
}

void SumForwarding::OnAck(const PushAck& ack, absl::Duration now) {
  if (ack.lease.step == whole_step_.step) transfer_.Answer(ack.chunk, now);
}

}  // namespace shoal::ps
