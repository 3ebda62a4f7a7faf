// Attention in fp32, for any head size.
//
// A block owns one tile of tokens of one head of one sequence, and walks over all tiles of that
// sequence. Scores exist a tile at a time and are recomputed for each use, so memory is linear in
// the length and every output has one writer.
#include "worker/backend/cuda/kernels/attention_head.cuh"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/tiles.cuh"

namespace shoal::cuda::kernels {
namespace {

Grid PlainGrid(const AttentionShape& shape) {
  return {BlockPerTile(shape, kTile), sizeof(TileMemory)};
}

__device__ float DropoutFactor(const Dropout& dropout, const Head& head, int query, int key) {
  return dropout.rate == 0 ? 1 : dropout.Factor(head.sample(), Head::DropoutRow(query), key);
}

// Returns the log-sum-exp of each of the warp's queries, the same in all lanes.
__device__ Fragment LogSumExp(Rows<const float> queries, Rows<const float> keys, float scale) {
  // Each lane keeps the largest of its own keys' scores, and their sum relative to that.
  Fragment largest = {};
  Fragment sums = {};
#pragma unroll
  for (int i = 0; i < kRowsPerWarp; ++i) largest[i] = -INFINITY;
  for (int start = 0; start < keys.count; start += kTile) {
    const Fragment dots = Dots(queries, keys.Part(start, kTile));
    if (start + Lane() >= keys.count) continue;
#pragma unroll
    for (int i = 0; i < kRowsPerWarp; ++i) {
      const float score = dots[i] * scale;
      const float now_largest = fmaxf(largest[i], score);
      sums[i] = sums[i] * expf(largest[i] - now_largest) + expf(score - now_largest);
      largest[i] = now_largest;
    }
  }
  Fragment result = {};
#pragma unroll
  for (int i = 0; i < kRowsPerWarp; ++i) {
    const float row_largest = WarpMax(largest[i]);
    result[i] = row_largest + logf(WarpSum(sums[i] * expf(largest[i] - row_largest)));
  }
  return result;
}

__global__ void AttentionForwardKernel(AttentionShape shape, const float* qkv, Dropout dropout,
                                       AttentionState state) {
  const Head head(shape, kTile);
  const int own = head.own_start();
  if (own >= head.length()) return;
  const float scale = head.scale();
  const Rows<const float> queries = head.InQkv(qkv, Part::kQuery).Part(own, kTile);
  const Rows<const float> keys = head.InQkv(qkv, Part::kKey);

  const Fragment log_sum_exp = LogSumExp(queries, keys, scale);
#pragma unroll
  for (int i = 0; i < kRowsPerWarp; ++i) {
    if (Lane() == 0 && TileRow(i) < queries.count) {
      head.OfQuery(state.log_sum_exp, own + TileRow(i)) = log_sum_exp[i];
    }
  }

  for (int start = 0; start < head.length(); start += kTile) {
    const Fragment dots = Dots(queries, keys.Part(start, kTile));
    Fragment kept = {};
#pragma unroll
    for (int i = 0; i < kRowsPerWarp; ++i) {
      const int query = own + TileRow(i);
      const int key = start + Lane();
      if (query >= head.length() || key >= head.length()) continue;
      kept[i] = expf(dots[i] * scale - log_sum_exp[i]) * DropoutFactor(dropout, head, query, key);
    }
    Multiply(kept, head.InQkv(qkv, Part::kValue).Part(start, kTile), /*add=*/start > 0,
             head.InContext(state.context.floats()).Part(own, kTile));
  }
}

// Softmax's backward pass needs each query's mean of d_probability, weighted by probability. That
// equals context . d_context, with or without dropout.
__global__ void MeanGradientKernel(int64_t rows, int size, const float* context,
                                   const float* d_context, float* means) {
  const int64_t row = WarpRow();
  if (row >= rows) return;
  float dot = 0;
  for (int k = Lane(); k < size; k += kLanes) {
    dot += context[row * size + k] * d_context[row * size + k];
  }
  dot = WarpSum(dot);
  if (Lane() == 0) means[row] = dot;
}

// Sets the gradients of the block's own queries or, with the matrix of scores transposed, those of
// its own keys and values.
template <bool kOwnsKeys>
__global__ void AttentionBackwardKernel(AttentionShape shape, const float* qkv, Dropout dropout,
                                        const float* log_sum_exp, const float* means,
                                        const float* d_context, float* d_qkv) {
  constexpr Part kOwn = kOwnsKeys ? Part::kKey : Part::kQuery;
  constexpr Part kOther = kOwnsKeys ? Part::kQuery : Part::kKey;
  const Head head(shape, kTile);
  const int own = head.own_start();
  if (own >= head.length()) return;
  const float scale = head.scale();
  const Rows<const float> values = head.InQkv(qkv, Part::kValue);
  const Rows<const float> d_contexts = head.InContext(d_context);

  for (int start = 0; start < head.length(); start += kTile) {
    const Rows<const float> others = head.InQkv(qkv, kOther).Part(start, kTile);
    const Fragment dots = Dots(head.InQkv(qkv, kOwn).Part(own, kTile), others);
    const Fragment d_kept = kOwnsKeys
                                ? Dots(values.Part(own, kTile), d_contexts.Part(start, kTile))
                                : Dots(d_contexts.Part(own, kTile), values.Part(start, kTile));
    Fragment kept = {};
    Fragment d_dots = {};
#pragma unroll
    for (int i = 0; i < kRowsPerWarp; ++i) {
      const int query = kOwnsKeys ? start + Lane() : own + TileRow(i);
      const int key = kOwnsKeys ? own + TileRow(i) : start + Lane();
      if (query >= head.length() || key >= head.length()) continue;
      const float probability = expf(dots[i] * scale - head.OfQuery(log_sum_exp, query));
      const float factor = DropoutFactor(dropout, head, query, key);
      kept[i] = probability * factor;
      d_dots[i] = probability * (d_kept[i] * factor - head.OfQuery(means, query)) * scale;
    }
    const bool add = start > 0;
    Multiply(d_dots, others, add, head.InQkv(d_qkv, kOwn).Part(own, kTile));
    if (kOwnsKeys) {
      Multiply(kept, d_contexts.Part(start, kTile), add,
               head.InQkv(d_qkv, Part::kValue).Part(own, kTile));
    }
  }
}

}  // namespace

cudaError_t PlainAttentionForward(cudaStream_t stream, AttentionShape shape, const float* qkv,
                                  Dropout dropout, AttentionState state) {
  return Launch(AttentionForwardKernel, PlainGrid(shape), stream, shape, qkv, dropout, state);
}

cudaError_t PlainAttentionBackward(cudaStream_t stream, AttentionShape shape, const float* qkv,
                                   Dropout dropout, AttentionState state, const float* d_context,
                                   float* scratch, float* d_qkv) {
  const int64_t rows = int64_t{shape.tokens} * shape.heads;
  cudaError_t error = Launch(MeanGradientKernel, WarpPerRow(rows), stream, rows, shape.head_size,
                             state.context.floats(), d_context, scratch);
  if (error != cudaSuccess) return error;
  error = Launch(AttentionBackwardKernel<false>, PlainGrid(shape), stream, shape, qkv, dropout,
                 state.log_sum_exp, scratch, d_context, d_qkv);
  if (error != cudaSuccess) return error;
  return Launch(AttentionBackwardKernel<true>, PlainGrid(shape), stream, shape, qkv, dropout,
                state.log_sum_exp, scratch, d_context, d_qkv);
}

}  // namespace shoal::cuda::kernels
