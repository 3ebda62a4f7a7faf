#ifndef PS_SHARD_HOST_SUM_H_
#define PS_SHARD_HOST_SUM_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "common/optimizer/host_kernels.h"
#include "common/protocol/chunk_layout.h"
#include "common/protocol/messages.h"

namespace shoal {

// One open step's gradient on one shard, summed exactly once over the step's leases.
// `index` counts the shard's own chunks.
class StepSum {
 public:
  // With `fixed_point`, pushes hold 64-bit integers, and a chunk turns to fp32 when it is complete.
  StepSum(int chunks, int64_t chunk_size, bool fixed_point);

  // Empties it for another step, keeping the memory unless that is lent.
  void Reset();

  // Adds the push to its chunk unless that has absorbed the lease before, which makes it safe to
  // hand a dead worker's lease to another. The push fits a chunk of `size`.
  void Absorb(int index, int64_t size, const Push& push);

  // Whether every chunk has every lease of the step.
  bool complete() const { return complete_chunks_ == std::ssize(chunks_); }

  // Once complete.
  const ShardSum& summary() const { return summary_; }
  Payload Values(int index, int64_t size) const;

 private:
  using Blocks = std::bitset<ChunkLayout::kMaxChunkSize / kNormBlock>;

  struct Chunk {
    absl::flat_hash_set<int64_t> leases;  // By first sample: leases of a step never overlap.
    int64_t samples = 0;
    // Every other block holds zeros, so a push of a few rows costs no pass over the whole chunk.
    Blocks written;
  };

  size_t value_bytes() const { return fixed_point_ ? sizeof(int64_t) : sizeof(float); }
  void Overwrite(int index, int64_t size, const Push& push);
  void Clear(int index, int64_t size);
  void Add(int index, int64_t size, const Push& push);
  void Complete(int index, int64_t size);

  template <typename Number>
  Number* Start(int index) const {
    return reinterpret_cast<Number*>(bytes_.get() + index * stride_);
  }

  bool fixed_point_;
  size_t stride_;  // In bytes, from one chunk to the next.
  std::shared_ptr<std::byte[]> bytes_;
  std::vector<Chunk> chunks_;
  int complete_chunks_ = 0;
  ShardSum summary_;
};

}  // namespace shoal

#endif  // PS_SHARD_HOST_SUM_H_
