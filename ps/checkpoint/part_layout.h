// Says in which file of a checkpoint each piece lies. ps/checkpoint/README.md gives the format.
#ifndef PS_CHECKPOINT_PART_LAYOUT_H_
#define PS_CHECKPOINT_PART_LAYOUT_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/protocol/chunk_layout.h"
#include "common/tensors/parameters.h"

namespace shoal::ps {

// A checkpoint of one shard has a file for each array of a chunk's state. The moments' files leave
// out frozen tensors.
inline constexpr std::array<std::string_view, ChunkLayout::kTrainedArrays> kArrayFiles = {
    "weights.safetensors", "first_moment.safetensors", "second_moment.safetensors"};

// The header of kArrayFiles[array], padded so that the values begin with a page.
std::string ArrayFileHeader(const ParameterList& parameters, int array);

// The file with a shard's buckets, or with what has changed in them.
std::string BucketsFileOf(int shard, bool changes_only);

// Places the arrays of all chunks, for a checkpoint of `shards` parts.
class PartLayout {
 public:
  struct File {
    std::string name;
    int64_t value_bytes = 0;  // The values end the file, and any header comes before them.
  };
  struct Place {
    int file;
    int64_t offset;  // Counts from the file's first value.
    int64_t bytes;
  };

  PartLayout() = default;
  PartLayout(const ParameterList& parameters, int shards);

  const ChunkLayout& chunks() const { return chunks_; }
  int shards() const { return shards_; }
  bool has_safetensors() const { return shards_ == 1; }

  const std::vector<File>& files() const { return files_; }
  std::vector<int> FilesOf(int shard) const;

  // The arrays of all chunks are numbered chunk by chunk.
  int arrays() const { return static_cast<int>(places_.size()); }
  int NumberOf(int chunk, int array) const;
  const Place& PlaceOf(int chunk, int array) const { return places_[NumberOf(chunk, array)]; }

 private:
  ChunkLayout chunks_;
  int shards_ = 1;
  std::vector<File> files_;
  std::vector<Place> places_;
};

}  // namespace shoal::ps

#endif  // PS_CHECKPOINT_PART_LAYOUT_H_
