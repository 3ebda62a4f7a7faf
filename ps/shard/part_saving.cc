#include "ps/shard/part_saving.h"

#include <algorithm>
#include <utility>

namespace shoal::ps {
namespace {

// Listing rows or copying from a GPU takes the node's thread, for which pulls are waiting.
constexpr size_t kMostBytesAtOnce = 16 << 20;

}  // namespace

void PartSaving::OnSetup(const Config& job, const ShardSetup& setup) {
  output_dir_ = job.output_dir;
  part_ = {setup.parameters, job.tables.OptimizerBeside(job.optimizer), setup.slot,
           static_cast<int>(setup.servers.size())};
}

void PartSaving::OnOrder(const ShardOrder& order) {
  if (order.save_token == 0 || !order.hold) return GiveUp();
  if (report_ && report_->token == order.save_token) return;
  GiveUp();
  report_ = {order.save_token};
  hold_ = *order.hold;
  part_.changes_only = hold_.base_step != 0;
  if (archive_ != nullptr) writer_ = archive_->Write(output_dir_, order.save_token, part_);
}

void PartSaving::GiveUp() {
  writer_.reset();
  report_.reset();
}

void PartSaving::End(absl::StatusOr<PartReceipt> outcome) {
  writer_.reset();
  report_->outcome = outcome.status();
  if (outcome.ok()) report_->receipt = *std::move(outcome);
}

bool PartSaving::Continue(const Shard& primary) {
  if (!report_ || report_->outcome) return false;
  std::optional<absl::StatusOr<PartReceipt>> outcome =
      writer_ ? writer_->Outcome() : absl::NotFoundError("the server has no files");
  if (outcome) {
    End(*std::move(outcome));
    return true;
  }
  const int end = primary.layout().buckets().end;
  const int before = report_->first_chunk;
  int& first = report_->first_chunk;
  for (size_t bytes = 0; first < end && bytes < kMostBytesAtOnce && writer_->WantsMore();) {
    const int chunk = ChunkRange{first, end}.FirstOf(part_.shard, part_.shards);
    if (chunk < end) {
      if (primary.version() < hold_.version) break;
      std::optional<Payload> state = primary.State(chunk, hold_.version, hold_.base_step);
      if (!state || !primary.status().ok()) {
        End(state ? primary.status() : absl::InternalError("the step's state is no longer held"));
        return true;
      }
      bytes += state->size();
      writer_->Add(chunk, *std::move(state));
    }
    first = std::min(end, chunk + part_.shards);
  }
  return first != before;
}

}  // namespace shoal::ps
