#ifndef PS_CHECKPOINT_PART_FILES_H_
#define PS_CHECKPOINT_PART_FILES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ps/checkpoint/checksums.h"
#include "ps/checkpoint/direct_file.h"
#include "ps/checkpoint/part_layout.h"
#include "ps/shard/part_archive.h"

namespace shoal::ps {

// Writes the files of one shard's part of a checkpoint, for the shard's server or for the
// coordinator, and takes their checksums on the way. Its methods wait for the disk.
class PartFiles {
 public:
  // The files are new ones, which no earlier writer can have open.
  static absl::StatusOr<PartFiles> Create(const std::string& folder, PartSpec part);

  // Takes chunks and buckets of the shard in any order, though rising numbers are the quickest.
  absl::Status Write(absl::Span<const ChunkState> states);
  bool whole() const { return missing_ == 0; }

  // Syncs the files. Fails unless they are whole.
  absl::StatusOr<PartReceipt> Finish();

 private:
  struct Output {
    // `at` counts from the file's first value.
    absl::StatusOr<SavedPiece> Write(int64_t at, std::string_view bytes);
    absl::StatusOr<uint64_t> FinishChecksum();

    DirectFile file;
    int64_t header_bytes = 0;
    // A safetensors file also has a checksum as a whole, which covers its first `summed_bytes`.
    std::optional<Checksum> checksum;
    int64_t summed_bytes = 0;
  };

  explicit PartFiles(PartSpec part);

  absl::Status WriteArray(const ChunkState& state, int array);
  absl::Status WriteBucket(const ChunkState& state);

  PartSpec part_;
  PartLayout layout_;
  std::map<int, Output> array_files_;  // The key is the file's number in the layout.
  std::optional<Output> buckets_file_;
  int64_t bucket_bytes_ = 0;
  // Has an entry for each of the shard's chunks and buckets, with a piece for each array.
  std::map<int, std::vector<SavedPiece>> pieces_;
  int missing_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_PART_FILES_H_
