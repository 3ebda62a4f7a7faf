#ifndef WORKER_BACKEND_CUDA_BUCKETS_H_
#define WORKER_BACKEND_CUDA_BUCKETS_H_

#include <algorithm>
#include <cstdint>

#include "common/tensors/flat_range.h"

namespace shoal::cuda {

// Returns what two ranges have in common, which may be empty.
inline FlatRange Overlap(FlatRange a, FlatRange b) {
  return {std::clamp(a.begin, b.begin, b.end), std::clamp(a.end, b.begin, b.end)};
}

// Cuts a range of the flat space into the pieces that move at once, and each of these into one
// equal, aligned part for each GPU. To that end buckets reach a little beyond the range.
class Buckets {
 public:
  // How many elements a GPU's buffer needs after the end of the range.
  static int64_t Padding(int gpus) { return gpus * kAlignment; }

  Buckets(FlatRange range, int gpus)
      : range_(range),
        gpus_(gpus),
        first_(range.begin / kAlignment * kAlignment),
        step_(Padded(std::clamp<int64_t>(range.size() / kWantedBuckets, 1, kMaxElements))) {}

  int size() const { return static_cast<int>((range_.end - first_ + step_ - 1) / step_); }

  // The bucket's whole range: all its parts, with the padding.
  FlatRange Whole(int bucket) const {
    const int64_t begin = first_ + bucket * step_;
    return {begin, begin + std::min(step_, Padded(range_.end - begin))};
  }
  // The part of Whole that lies within the constructor's range.
  FlatRange Content(int bucket) const { return Overlap(Whole(bucket), range_); }

  // Rounds `count` up so that it divides into equal, aligned parts.
  int64_t Padded(int64_t count) const {
    return (count + Padding(gpus_) - 1) / Padding(gpus_) * Padding(gpus_);
  }
  // A GPU's part of a range of such a size.
  FlatRange Part(FlatRange whole, int gpu) const {
    const int64_t part = whole.size() / gpus_;
    return {whole.begin + gpu * part, whole.begin + (gpu + 1) * part};
  }

 private:
  static constexpr int64_t kAlignment = 64;
  static constexpr int64_t kWantedBuckets = 8;
  // 16 MiB: long enough to reach a link's bandwidth, and less than a layer of BERT-base.
  static constexpr int64_t kMaxElements = 4 << 20;

  FlatRange range_;
  int gpus_;
  int64_t first_;
  int64_t step_;
};

}  // namespace shoal::cuda

#endif  // WORKER_BACKEND_CUDA_BUCKETS_H_
