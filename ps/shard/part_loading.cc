#include "ps/shard/part_loading.h"

#include <utility>
#include <vector>

#include "common/base/status_macros.h"

namespace shoal::ps {

PartLoading::PartLoading(PartArchive& archive, const std::string& output_dir,
                         const ShardSetup& setup, const Shard& copy) {
  std::vector<int> chunks;
  for (int chunk = 0; chunk < copy.layout().buckets().end; ++chunk) {
    if (copy.Holds(chunk)) chunks.push_back(chunk);
  }
  reader_ = archive.Read(output_dir, setup.start.position.step, setup.checkpoint_fingerprint,
                         std::move(chunks));
}

absl::Status PartLoading::Continue(Shard& copy) {
  ASSIGN_OR_RETURN(const std::vector<ChunkState> states, reader_->Take());
  for (const ChunkState& state : states) {
    if (!copy.Restore(state)) return absl::DataLossError("a chunk does not fit the shard");
    ++loaded_chunks_;
  }
  return absl::OkStatus();
}

}  // namespace shoal::ps
