#ifndef PS_SHARD_PART_LOADING_H_
#define PS_SHARD_PART_LOADING_H_

#include <memory>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "common/config/config.h"
#include "ps/shard/part_archive.h"
#include "ps/shard/shard.h"

namespace shoal::ps {

// Fills a new copy from the checkpoint that a ShardSetup names, straight out of output_dir.
class PartLoading {
 public:
  PartLoading(PartArchive& archive, const Config& job, const ShardSetup& setup, const Shard& copy,
              absl::Duration now);

  // Restores what has been read. After a failure the copy must be fetched from the coordinator,
  // which alone decides that a checkpoint is damaged. Times are Node::awake.
  absl::Status Continue(Shard& copy, absl::Duration now);

  int loaded_chunks() const { return loaded_chunks_; }

 private:
  std::unique_ptr<PartReader> reader_;
  double patience_s_;
  absl::Duration progressed_at_;
  int loaded_chunks_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_PART_LOADING_H_
