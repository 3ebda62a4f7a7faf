#ifndef PS_SHARD_HOST_SUM_H_
#define PS_SHARD_HOST_SUM_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "common/optimizer/host_kernels.h"
#include "ps/shard/shard_store.h"

namespace shoal::ps {

// One step's gradient for a shard's trained chunks, in host memory. `size` is the chunk's.
class HostSum {
 public:
  explicit HostSum(const StoreSpec& spec);

  // Prepares for a step, keeping the memory unless a payload still refers to it.
  void Reuse();

  // Several threads may add at once, each to another chunk.
  void Add(const ShardStore::Addend& addend, int64_t size);

  // A chunk's norm and values are valid once it has had its last addend.
  const std::vector<double>& squared_norms() const { return squared_norms_; }
  Payload Values(int index, int64_t size) const {
    return {bytes_, absl::MakeConstSpan(Start<float>(index), size)};
  }

 private:
  using Blocks = std::bitset<ChunkLayout::kMaxChunkSize / kNormBlock>;

  size_t value_bytes() const { return fixed_point_ ? sizeof(int64_t) : sizeof(float); }
  void Overwrite(const ShardStore::Addend& addend, int64_t size);
  void Accumulate(const ShardStore::Addend& addend, int64_t size);
  void Clear(int index, int64_t size);
  void Complete(int index, int64_t size);

  template <typename Number>
  Number* Start(int index) const {
    return reinterpret_cast<Number*>(bytes_.get() + index * stride_);
  }

  bool fixed_point_;
  size_t stride_;  // The bytes from one chunk to the next.
  std::shared_ptr<std::byte[]> bytes_;
  // The blocks of each chunk that may not be zero. A push of a few rows touches no others.
  std::vector<Blocks> written_;
  std::vector<double> squared_norms_;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_HOST_SUM_H_
