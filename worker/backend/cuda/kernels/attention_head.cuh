// Where one head of one sequence lies in attention's tensors.
#ifndef WORKER_BACKEND_CUDA_KERNELS_ATTENTION_HEAD_CUH_
#define WORKER_BACKEND_CUDA_KERNELS_ATTENTION_HEAD_CUH_

#include <cstdint>

#include "models/device.h"
#include "worker/backend/cuda/kernels/launch.cuh"

namespace shoal::cuda::kernels {

// Rows in global memory.
template <typename Float>
struct Rows {
  Float* first;
  int64_t stride;
  int count;
  int width;

  // At most `most` rows from `start` on.
  __device__ Rows Part(int start, int most) const {
    return {first + start * stride, stride, min(count - start, most), width};
  }
  __device__ Float& at(int row, int column) const { return first[row * stride + column]; }
};

enum class Part { kQuery, kKey, kValue };

// A block for each `tile` tokens of each head of each sequence. Those that read the same keys are
// neighbours, and so meet in the cache.
inline dim3 BlockPerTile(const AttentionShape& shape, int tile) {
  return dim3(shape.sequences * DivideRoundingUp(shape.max_length, tile), shape.heads);
}

// The head that a block of BlockPerTile works on.
class Head {
 public:
  __device__ Head(const AttentionShape& shape, int tile)
      : heads_(shape.heads), size_(shape.head_size) {
    const unsigned tiles = gridDim.x / shape.sequences;
    const unsigned sequence = blockIdx.x / tiles;
    own_start_ = static_cast<int>(blockIdx.x % tiles) * tile;
    first_token_ = shape.offsets[sequence];
    length_ = shape.offsets[sequence + 1] - first_token_;
    sample_ = shape.samples[sequence];
  }

  __device__ int length() const { return length_; }
  __device__ float scale() const { return 1 / sqrtf(static_cast<float>(size_)); }
  // Where the block's own tile starts. In a short sequence that may be past the end.
  __device__ int own_start() const { return own_start_; }

  // The coordinates that Dropout needs.
  __device__ uint32_t sample() const { return sample_; }
  __device__ static uint32_t DropoutRow(int query) {
    return Dropout::AttentionRow(blockIdx.y, query);
  }

  template <typename Float>
  __device__ Rows<Float> InQkv(Float* qkv, Part part) const {
    const int64_t width = int64_t{heads_} * size_;
    return RowsOf(qkv + static_cast<int>(part) * width, 3 * width, size_);
  }
  template <typename Float>
  __device__ Rows<Float> InContext(Float* context) const {
    return RowsOf(context, int64_t{heads_} * size_, size_);
  }
  // This head's part of a [tokens, heads] tensor.
  template <typename Float>
  __device__ Float& OfQuery(Float* values, int query) const {
    return RowsOf(values, heads_, 1).at(query, 0);
  }
  // This head's columns in the block's own row of a [gridDim.x, 3, heads, head_size] tensor.
  __device__ float* OfBlock(float* values, Part part) const {
    const int64_t row = int64_t{blockIdx.x} * 3 + static_cast<int>(part);
    return values + (row * heads_ + blockIdx.y) * size_;
  }

 private:
  template <typename Float>
  __device__ Rows<Float> RowsOf(Float* tensor, int64_t stride, int width) const {
    return {tensor + first_token_ * stride + int64_t{blockIdx.y} * width, stride, length_, width};
  }

  int heads_;
  int size_;
  int own_start_;
  int first_token_;
  int length_;
  int sample_;
};

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_ATTENTION_HEAD_CUH_
