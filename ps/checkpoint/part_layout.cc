#include "ps/checkpoint/part_layout.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "common/tensors/safetensors_writer.h"
#include "ps/checkpoint/direct_file.h"

namespace shoal::ps {

std::string ArrayFileHeader(const ParameterList& parameters, int array) {
  std::string header = SafetensorsHeader(array == 0 ? parameters : parameters.Trained());
  header.resize((header.size() + kDirectPageBytes - 1) / kDirectPageBytes * kDirectPageBytes, ' ');
  const uint64_t length = header.size() - sizeof(uint64_t);
  std::memcpy(header.data(), &length, sizeof(length));
  return header;
}

std::string BucketsFileOf(int shard, bool changes_only) {
  return absl::StrCat(changes_only ? "changes-" : "rows-", shard, ".bin");
}

PartLayout::PartLayout(const ParameterList& parameters, int shards)
    : chunks_(parameters), shards_(shards) {
  constexpr int64_t kFloatBytes = sizeof(float);
  if (has_safetensors()) {
    for (const std::string_view name : kArrayFiles) files_.push_back({std::string(name)});
  } else {
    for (int shard = 0; shard < shards; ++shard) {
      files_.push_back({absl::StrCat("state-", shard, ".bin")});
    }
  }
  for (int chunk = 0; chunk < chunks_.chunks(); ++chunk) {
    for (int array = 0; array < chunks_.StateArrays(chunk); ++array) {
      const int file = has_safetensors() ? array : ChunkLayout::ShardOf(chunk, shards);
      int64_t& file_bytes = files_[file].value_bytes;
      places_.push_back(
          {file, has_safetensors() ? chunks_.StateOffset(chunk, array) * kFloatBytes : file_bytes,
           chunks_.Size(chunk) * kFloatBytes});
      file_bytes += places_.back().bytes;
    }
  }
}

std::vector<int> PartLayout::FilesOf(int shard) const {
  return has_safetensors() ? std::vector{0, 1, 2} : std::vector{shard};
}

int PartLayout::NumberOf(int chunk, int array) const {
  const int trained_before = std::min(chunk, chunks_.trained().end);
  return chunk + (ChunkLayout::kTrainedArrays - 1) * trained_before + array;
}

}  // namespace shoal::ps
