// The seam between a server and output_dir, as Archive is the coordinator's. A *part* is what one
// shard contributes to a checkpoint. Buckets count as chunks here. No method waits for a disk, and
// whatever fails is done through the coordinator instead.
#ifndef PS_SHARD_PART_ARCHIVE_H_
#define PS_SHARD_PART_ARCHIVE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/tables_config.h"
#include "common/protocol/messages.h"

namespace shoal::ps {

struct PartSpec {
  ParameterList parameters;
  TableOptimizer table_optimizer = TableOptimizer::kSparseAdam;
  int shard = 0;
  int shards = 1;
  bool changes_only = false;  // The buckets have only what has changed since a full checkpoint.
};

// Writes a part in the background, and ends once it has all the shard's chunks. Destruction gives
// the part up.
class PartWriter {
 public:
  virtual ~PartWriter() = default;

  // False until the writer has found its folder, and whenever much is waiting to be written.
  virtual bool WantsMore() = 0;
  virtual void Add(int chunk, Payload state) = 0;
  // Set once the part is synced or has failed. NotFound says that the folder is not there.
  virtual std::optional<absl::StatusOr<PartReceipt>> Outcome() = 0;
};

// Reads and checks some chunks of a checkpoint in the background.
class PartReader {
 public:
  virtual ~PartReader() = default;

  // Returns the chunks that have been read since the last call.
  virtual absl::StatusOr<std::vector<ChunkState>> Take() = 0;
};

class PartArchive {
 public:
  virtual ~PartArchive() = default;

  // See ShardOrder::save_token and ShardSetup::checkpoint_fingerprint.
  virtual std::unique_ptr<PartWriter> Write(const std::string& output_dir, uint64_t token,
                                            PartSpec part) = 0;
  virtual std::unique_ptr<PartReader> Read(const std::string& output_dir, int64_t step,
                                           uint64_t fingerprint, std::vector<int> chunks) = 0;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_PART_ARCHIVE_H_
