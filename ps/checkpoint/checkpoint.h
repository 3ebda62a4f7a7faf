// Finds, checks and reads the checkpoints in a run's folder.
#ifndef PS_CHECKPOINT_CHECKPOINT_H_
#define PS_CHECKPOINT_CHECKPOINT_H_

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/base/file_descriptor.h"
#include "common/protocol/chunk_layout.h"
#include "ps/checkpoint/bucket_file.h"
#include "ps/checkpoint/checksums.h"
#include "ps/checkpoint/index.h"

namespace shoal::ps {

inline constexpr std::string_view kIndexFile = "checkpoint.json";
// One file for each array of a chunk's state. The moments' files leave out frozen tensors.
inline constexpr std::array<std::string_view, ChunkLayout::kTrainedArrays> kArrayFiles = {
    "weights.safetensors", "first_moment.safetensors", "second_moment.safetensors"};
// A BucketFile in StateForm, which only a job with tables has.
inline constexpr std::string_view kBucketsFile = "buckets.bin";

// Gives the path of the run's folder, and fails if the folder is no longer the job's. Whoever
// writes there asks just before. It may be called on any thread.
using FolderLocator = std::function<absl::StatusOr<std::string>()>;

// The tensors of kArrayFiles[array].
ParameterList TensorsOfArray(const ParameterList& parameters, int array);

std::string CheckpointsFolder(const std::string& run_dir);
std::string CheckpointPath(const std::string& run_dir, int64_t step);

// Lists checkpoints, whole or not, newest first. A folder that cannot be read has none, so whatever
// decides where a job goes on must use ListSteps.
std::vector<int64_t> CheckpointSteps(const std::string& run_dir);

// Checks and reads only a checkpoint's index. Only damage is DataLoss.
absl::StatusOr<Index> ReadIndex(const std::string& folder);

// A checkpoint all of whose bytes have been checked. It stays readable if it is deleted.
class Checkpoint {
 public:
  // Reads all of the checkpoint. Only damage is DataLoss. Cancelled says that `stop` was requested.
  static absl::StatusOr<Checkpoint> Open(const std::string& folder,
                                         const std::stop_token& stop = {});

  const Index& index() const { return index_; }
  const ChunkLayout& layout() const { return layout_; }

  // Reads one array of a chunk's state into `values`, which has the chunk's size.
  absl::Status Read(int chunk, int array, absl::Span<float> values) const;
  // Fills `values` with the weights of the flat space from `offset` on.
  absl::Status ReadWeights(int64_t offset, absl::Span<float> values) const;

  // Null if the model has no tables.
  const BucketFile* buckets() const { return buckets_ ? &*buckets_ : nullptr; }

 private:
  struct ArrayFile {
    FileDescriptor file;
    int64_t data_offset;

    absl::Status Read(int64_t offset, absl::Span<float> values) const;
  };

  Index index_;
  ChunkLayout layout_;
  std::vector<ArrayFile> arrays_;
  std::optional<BucketFile> buckets_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_CHECKPOINT_H_
