#ifndef PS_SHARD_HOST_SUM_H_
#define PS_SHARD_HOST_SUM_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "common/optimizer/host_kernels.h"
#include "ps/shard/shard_store.h"

namespace shoal::ps {

// One step's gradient for one trained chunk, in host memory. The next step uses it again. From the
// update until then the memory is free, so it keeps the chunk's new weights in bf16 for all who
// pull them. Not thread-safe, but the sums of different chunks are independent.
class HostSum {
 public:
  // Returns a sum for each of the shard's trained chunks, all in one block of memory.
  static std::vector<HostSum> ForChunks(const StoreSpec& spec);

  // A first addend begins the sum anew.
  void Add(const ShardStore::Addend& addend);

  // The norm and the values are valid from the last addend until Spend.
  double squared_norm() const { return squared_norm_; }
  Payload Values() const { return {bytes_, absl::MakeConstSpan(Start<float>(), size_)}; }

  // Says that an update has used the values.
  void Spend() { contents_ = Contents::kNothing; }
  // Returns `weights` in bf16, which only the first call after Spend computes. Returns nothing once
  // the next sum has begun, or if a payload still refers to the last.
  std::optional<Payload> KeepInBf16(absl::Span<const float> weights);

 private:
  using Blocks = std::bitset<ChunkLayout::kMaxChunkSize / kNormBlock>;
  enum class Contents { kSum, kNothing, kWeights };

  HostSum(std::shared_ptr<std::byte[]> bytes, int64_t size, bool fixed_point);

  size_t value_bytes() const { return fixed_point_ ? sizeof(int64_t) : sizeof(float); }
  void Begin();
  void Overwrite(const ShardStore::Addend& addend);
  void Accumulate(const ShardStore::Addend& addend);
  void Clear();
  void Complete();

  template <typename Number>
  Number* Start() const {
    return reinterpret_cast<Number*>(bytes_.get());
  }

  int64_t size_;
  bool fixed_point_;
  std::shared_ptr<std::byte[]> bytes_;
  // The chunk's part of the block while `bytes_` stands in for it, because it is lent; else null.
  std::shared_ptr<std::byte[]> lent_part_;
  Contents contents_ = Contents::kSum;
  // The blocks that may not be zero. A push of a few rows touches no others.
  Blocks written_;
  double squared_norm_ = 0;
};

}  // namespace shoal::ps

#endif  // PS_SHARD_HOST_SUM_H_
