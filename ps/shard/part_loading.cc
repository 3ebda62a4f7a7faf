#include "ps/shard/part_loading.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"

namespace shoal::ps {

PartLoading::PartLoading(PartArchive& archive, const Config& job, const ShardSetup& setup,
                         const Shard& copy, absl::Duration now)
    : patience_s_(job.cluster.reconnect_timeout_s / 2), progressed_at_(now) {
  std::vector<int> chunks;
  for (int chunk = 0; chunk < copy.layout().buckets().end; ++chunk) {
    if (copy.Holds(chunk)) chunks.push_back(chunk);
  }
  reader_ = archive.Read(job.output_dir, setup.start.position.step, setup.checkpoint_fingerprint,
                         std::move(chunks));
}

absl::Status PartLoading::Continue(Shard& copy, absl::Duration now) {
  ASSIGN_OR_RETURN(const std::vector<ChunkState> states, reader_->Take());
  for (const ChunkState& state : states) {
    if (!copy.Restore(state)) return absl::DataLossError("a chunk does not fit the shard");
    ++loaded_chunks_;
    progressed_at_ = now;
  }
  if (now - progressed_at_ <= absl::Seconds(patience_s_)) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrCat("nothing has come from output_dir for ",
                                                  patience_s_,
                                                  " s (half of cluster.reconnect_timeout_s)"));
}

}  // namespace shoal::ps
