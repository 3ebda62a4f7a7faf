#ifndef PS_SHARD_PART_LOADING_H_
#define PS_SHARD_PART_LOADING_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "ps/shard/part_archive.h"
#include "ps/shard/shard.h"

namespace shoal::ps {

// Fills a new copy from the checkpoint that a ShardSetup names, straight out of output_dir.
class PartLoading {
 public:
  PartLoading(PartArchive& archive, const std::string& output_dir, const ShardSetup& setup,
              const Shard& copy);

  // Restores what has been read. After a failure the copy must be fetched from the coordinator,
  // which alone decides that a checkpoint is damaged.
  absl::Status Continue(Shard& copy);

  int loaded_chunks() const { return loaded_chunks_; }

 private:
  std::unique_ptr<PartReader> reader_;
  int loaded_chunks_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_PART_LOADING_H_
