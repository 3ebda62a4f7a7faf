// Finds, checks and reads the checkpoints in a run's folder.
#ifndef PS_CHECKPOINT_CHECKPOINT_H_
#define PS_CHECKPOINT_CHECKPOINT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/protocol/chunk_layout.h"
#include "common/tables/row_block.h"
#include "ps/checkpoint/checksums.h"
#include "ps/checkpoint/direct_file.h"
#include "ps/checkpoint/index.h"
#include "ps/checkpoint/part_layout.h"

namespace shoal::ps {

inline constexpr std::string_view kIndexFile = "checkpoint.json";
// The file with all buckets of a checkpoint in format 2.
inline constexpr std::string_view kBucketsFile = "buckets.bin";

// Gives the path of the run's folder, and fails if the folder is no longer the job's. Whoever
// writes there asks just before. It may be called on any thread.
using FolderLocator = std::function<absl::StatusOr<std::string>()>;

std::string CheckpointsFolder(const std::string& run_dir);
std::string CheckpointPath(const std::string& run_dir, int64_t step);
// The folder into which servers write their parts: see ShardOrder::save_token.
std::string PartsFolder(const std::string& run_dir, uint64_t token);

// Lists checkpoints, whole or not, newest first. A folder that cannot be read has none, so whatever
// decides where a job goes on must use ListSteps.
std::vector<int64_t> CheckpointSteps(const std::string& run_dir);

// Checks and reads only a checkpoint's index. Only damage is DataLoss.
absl::StatusOr<Index> ReadIndex(const std::string& folder);

// A checkpoint of any format. Only damage is DataLoss. Not thread-safe.
class Checkpoint {
 public:
  // Reads and checks all of the checkpoint, which stays readable if it is deleted. Cancelled says
  // that `stop` was requested.
  static absl::StatusOr<Checkpoint> Open(const std::string& folder,
                                         const std::stop_token& stop = {});
  // Reads and checks only the index. Nothing else may be read unless there is a fingerprint.
  static absl::StatusOr<Checkpoint> OpenIndex(const std::string& folder);

  const Index& index() const { return index_; }
  const ChunkLayout& layout() const { return parts_.chunks(); }
  // Identifies the content. It is 0 for a checkpoint without a PieceList, which can be checked only
  // as a whole.
  uint64_t fingerprint() const { return fingerprint_; }

  // Opens every file, and checks all but the pieces in it.
  absl::Status CheckOutline() const;

  // Reads and checks the state of a chunk, or of a bucket in StateForm.
  absl::StatusOr<Payload> ReadState(int chunk) const;
  // Fills `values` with the weights of the flat space from `offset` on. It relies on Open's check.
  absl::Status ReadWeights(int64_t offset, absl::Span<float> values) const;

 private:
  struct Input {
    DirectFile file;
    int64_t bytes;
  };

  int64_t base_step() const { return index_.pieces ? index_.pieces->base_step : 0; }
  absl::Status Damage(std::string_view file, std::string_view what) const;
  absl::StatusOr<Input*> File(const std::string& name) const;
  absl::Status ReadPiece(const std::string& name, const SavedPiece& piece, char* destination) const;
  // `file` is a number of the PartLayout.
  absl::StatusOr<int64_t> HeaderBytes(int file) const;

  const std::vector<SavedPiece>& BucketPieces(bool changes) const;
  std::string BucketsFileName(int shard, bool changes) const;
  absl::Status CheckBucketsFillFile(int shard, bool changes) const;
  // The block must be one that a server could have held at `step`.
  absl::StatusOr<RowBlock> ReadBucket(int bucket, bool changes, int64_t step) const;

  std::string folder_;
  ChecksumList checksums_;
  Index index_;
  PartLayout parts_;
  uint64_t fingerprint_ = 0;
  // Both are filled on first use, so that a server opens only the files that have its chunks.
  mutable std::map<std::string, Input> files_;
  mutable std::map<int64_t, int> chunk_by_offset_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_CHECKPOINT_H_
