#ifndef COMMON_PROTOCOL_CHUNK_LAYOUT_H_
#define COMMON_PROTOCOL_CHUNK_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/tensors/parameters.h"

namespace shoal {

// The chunks from `begin` to `end`. Shard `s` of `shards` holds those that leave the remainder `s`.
struct ChunkRange {
  int begin = 0;
  int end = 0;
  int64_t chunk_size = 1;  // No chunk of the range is larger.

  int size() const { return end - begin; }
  bool Contains(int chunk) const { return begin <= chunk && chunk < end; }

  // The shard's first chunk, which is past `end` if it has none.
  int FirstOf(int shard, int shards) const {
    return begin + (shard - begin % shards + shards) % shards;
  }
  int CountOf(int shard, int shards) const {
    return (end - FirstOf(shard, shards) + shards - 1) / shards;
  }
};

// Cuts the flat parameter space into chunks, the unit of transfer and of update. The cut follows
// the model alone, so sums over chunks are the same for any number of servers. Chunks are dealt out
// in turn, which spreads each layer over all shards. A chunk is trained or frozen as a whole, and
// the trained ones are numbered first. Running statistics share no chunk with weights.
//
// The buckets of a model's tables take the numbers after the chunks. So they are dealt out, paced
// and held as chunks are, and a message's `chunk` may name one.
class ChunkLayout {
 public:
  static constexpr int64_t kMaxChunkSize = int64_t{1} << 18;  // A mebibyte of fp32.
  // A trained chunk's state is its weights, first moments and second moments, one after the other.
  // A frozen one has only weights.
  static constexpr int kTrainedArrays = 3;

  ChunkLayout() = default;
  explicit ChunkLayout(const ParameterList& parameters);

  int chunks() const { return static_cast<int>(chunks_.size()); }
  ChunkRange all() const;
  const ChunkRange& trained() const { return trained_; }
  const ChunkRange& frozen() const { return frozen_; }

  // Bucket b has the number buckets().begin + b. Its size is not known, and counts as a chunk's.
  ChunkRange buckets() const { return {chunks(), chunks() + buckets_, kMaxChunkSize}; }
  // The number under which the rows of all a shard's buckets are pulled and pushed together.
  int RowsNumber(int shard, int shards) const {
    return ChunkRange{buckets().end}.FirstOf(shard, shards);
  }

  // Contains, and all that follows it, is about chunks alone.
  bool Contains(int chunk) const { return 0 <= chunk && chunk < chunks(); }
  int64_t Offset(int chunk) const { return chunks_[chunk].offset; }
  int64_t Size(int chunk) const { return chunks_[chunk].size; }
  bool HoldsStatistics(int chunk) const { return chunks_[chunk].statistics; }

  int StateArrays(int chunk) const { return trained_.Contains(chunk) ? kTrainedArrays : 1; }
  // Where an array of the chunk's state begins: weights lie in the flat space, and moments in that
  // of ParameterList::Trained.
  int64_t StateOffset(int chunk, int array) const {
    return array == 0 ? Offset(chunk) : chunks_[chunk].offset_in_range;
  }

  // Whether there is such a chunk, and `bytes` is its size at `bytes_each` a parameter.
  bool Fits(int chunk, size_t bytes, size_t bytes_each) const {
    return Contains(chunk) && bytes == Size(chunk) * bytes_each;
  }
  bool FitsState(int chunk, size_t bytes) const {
    return Fits(chunk, bytes, StateArrays(chunk) * sizeof(float));
  }

  static int ShardOf(int chunk, int shards) { return chunk % shards; }
  static int IndexInShard(int chunk, int shards) { return chunk / shards; }

 private:
  struct Chunk {
    int64_t offset;
    int64_t size;
    int64_t offset_in_range;  // The sizes of the earlier chunks of its kind, added up.
    bool statistics;
  };

  ChunkRange Cut(const ParameterList& parameters, bool frozen);

  std::vector<Chunk> chunks_;
  ChunkRange trained_;
  ChunkRange frozen_;
  int buckets_ = 0;
};

}  // namespace shoal

#endif  // COMMON_PROTOCOL_CHUNK_LAYOUT_H_
