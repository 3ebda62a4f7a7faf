// A block owns 64 tokens of one head, 16 to a warp, and walks over the whole sequence. Scores exist
// a patch at a time and are recomputed by the backward pass, so memory is linear in the length and
// every output has one writer. A lane's strip is always one query against 16 neighbouring keys,
// which is two blocks of dropout.
#include <initializer_list>

#include "worker/backend/cuda/kernels/attention_head.cuh"
#include "worker/backend/cuda/kernels/column_sums.cuh"
#include "worker/backend/cuda/kernels/dropout.cuh"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"
#include "worker/backend/cuda/kernels/tensor_tiles.cuh"

namespace shoal::cuda::kernels {
namespace {

constexpr float kLog2E = 1.44269504F;  // Scores are kept in base 2, which the hardware raises.

template <typename T, int kSize>
struct FusedMemory {
  TensorTile<T, kSize> scored;   // Queries or keys.
  TensorTile<T, kSize> carried;  // Values, or the gradient of the context.
  Patch patches[kWarps][2];
};

template <typename T>
struct FusedTensors {
  const T* qkv;
  T* context;
  float* log_sum_exp;
  // The rest are for the backward pass.
  const T* d_context;
  float* means;  // [tokens, heads] See MeanGradient.
  T* d_qkv;
  // [gridDim.x, 3, heads, head_size] Each block's sums of d_qkv over its own tokens. May be null.
  float* bias_partials;
};

template <typename T, int kSize>
__device__ void LoadTiles(Rows<const T> scored, Rows<const T> carried, int start) {
  auto& shared = SharedMemory<FusedMemory<T, kSize>>();
  __syncthreads();  // Others may still be reading the previous ones.
  LoadTile<T, kSize>(scored, start, shared.scored);
  LoadTile<T, kSize>(carried, start, shared.carried);
  __syncthreads();
}

// A query's softmax over the keys so far. Each of its two lanes has the sum over its own strips.
struct RunningSoftmax {
  float largest = -INFINITY;
  float sum = 0;

  // Turns the first `count` dot products into weights relative to the new `largest`, and the rest
  // into zeros. Returns the factor that brings earlier weights to the same scale.
  __device__ float Take(float scale, int count, Strip& strip) {
    float now_largest = largest;
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      float& score = strip[i / kOctet][i % kOctet];
      score = i < count ? score * scale : -INFINITY;
      now_largest = fmaxf(now_largest, score);
    }
    now_largest = fmaxf(now_largest, __shfl_xor_sync(kAllLanes, now_largest, kSide));
    const float factor = exp2f(largest - now_largest);
    largest = now_largest;
    sum *= factor;
#pragma unroll
    for (int i = 0; i < kSide; ++i) {
      float& score = strip[i / kOctet][i % kOctet];
      score = exp2f(score - largest);
      sum += score;
    }
    return factor;
  }
};

template <typename T, int kSize>
__device__ void FusedForward(const Head& head, const Dropout& dropout, const FusedTensors<T>& at) {
  auto& shared = SharedMemory<FusedMemory<T, kSize>>();
  Patch(&patches)[2] = shared.patches[Warp()];
  const int own = head.own_start();
  const int query = own + Warp() * kSide + StripRow();
  const bool has_rows = own + Warp() * kSide < head.length();
  const float scale = head.scale() * kLog2E;

  LoadTile<T, kSize>(head.InQkv(at.qkv, Part::kQuery), own, shared.scored);
  __syncthreads();
  const OwnRows<T, kSize, false> queries(shared.scored);
  OwnSums<T, kSize, false> context;
  RunningSoftmax softmax;
  for (int start = 0; start < head.length(); start += kTensorTile) {
    LoadTiles<T, kSize>(head.InQkv(at.qkv, Part::kKey), head.InQkv(at.qkv, Part::kValue), start);
    const int count = has_rows ? min(head.length() - start, kTensorTile) : 0;
#pragma unroll 1
    for (int first = 0; first < count; first += kPatchRows) {
      queries.Dots(shared.scored, first, patches[0]);
      __syncwarp();
      const int key = start + first + StripBlock() * kSide;
      Strip strip = ReadStrip(patches[0]);
      const Octet factor = Filled(softmax.Take(scale, head.length() - key, strip));
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        strip[i] = Times(strip[i], DropoutFactors(dropout, head.sample(), Head::DropoutRow(query),
                                                  key + i * kOctet));
      }
      __syncwarp();
      const RoundedPatch<T>& weights = WriteStrip<T>(strip, patches[0]);
      WriteStrip<float>({factor, factor}, patches[1]);
      __syncwarp();
      context.Scale(patches[1]);
      context.Add(weights, shared.carried, first);
      __syncwarp();
    }
  }
  if (!has_rows) return;
  const float sum = softmax.sum + __shfl_xor_sync(kAllLanes, softmax.sum, kSide);
  if (StripBlock() == 0 && query < head.length()) {
    head.OfQuery(at.log_sum_exp, query) = softmax.largest / kLog2E + logf(sum);
  }
  context.Write(1 / sum, head.InContext(at.context), own, patches[0]);
}

// Softmax's backward pass needs each query's mean of d_probability, weighted by probability. That
// equals context . d_context, with or without dropout. Both lanes of the query get it.
template <typename T, int kSize>
__device__ float MeanGradient(const Head& head, const FusedTensors<T>& at, int query) {
  float dot = 0;
#pragma unroll
  for (int first = 0; first < kSize; first += 2 * kOctet) {
    if (query >= head.length()) continue;
    const int column = first + StripBlock() * kOctet;
    const Octet products =
        Times(Widen(FetchWhole(&head.InContext(at.context).at(query, column))),
              Widen(FetchWhole(&head.InContext(at.d_context).at(query, column))));
#pragma unroll
    for (int i = 0; i < kOctet; ++i) dot += products[i];
  }
  return dot + __shfl_xor_sync(kAllLanes, dot, kSide);
}

// Sets the block's own rows of one part of d_qkv, and their column sums if those are wanted. The
// whole block must call it.
template <typename T, int kSize, bool kAreKeys>
__device__ void WriteGradient(const Head& head, const FusedTensors<T>& at, Part part, float factor,
                              const OwnSums<T, kSize, kAreKeys>& gradient) {
  auto& patches = SharedMemory<FusedMemory<T, kSize>>().patches;
  // A warp keeps its column sums in its second patch, which Write leaves alone.
  const auto sums_of = [&](int warp) { return reinterpret_cast<float*>(&patches[warp][1]); };
  gradient.Write(factor, head.InQkv(at.d_qkv, part), head.own_start(), patches[Warp()][0],
                 at.bias_partials == nullptr ? nullptr : sums_of(Warp()));
  if (at.bias_partials == nullptr) return;
  __syncthreads();
  if (Thread() < kSize) {
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < kWarps; ++warp) sum += sums_of(warp)[Thread()];
    head.OfBlock(at.bias_partials, part)[Thread()] = sum;
  }
  __syncthreads();
}

// Sets the gradients of the block's own queries and the means, or else, from those means, the
// gradients of its own keys and values.
template <typename T, int kSize, bool kOwnsKeys>
__device__ void FusedBackward(const Head& head, const Dropout& dropout, const FusedTensors<T>& at) {
  auto& shared = SharedMemory<FusedMemory<T, kSize>>();
  Patch(&patches)[2] = shared.patches[Warp()];
  const auto load_tiles = [&](bool keys, int start) {
    LoadTiles<T, kSize>(head.InQkv(at.qkv, keys ? Part::kKey : Part::kQuery),
                        keys ? head.InQkv(at.qkv, Part::kValue) : head.InContext(at.d_context),
                        start);
  };
  const int own = head.own_start();
  const int warp_start = own + Warp() * kSide;
  const bool has_rows = warp_start < head.length();
  const float scale = head.scale() * kLog2E;

  load_tiles(kOwnsKeys, own);
  const OwnRows<T, kSize, kOwnsKeys> scored(shared.scored);
  const OwnRows<T, kSize, kOwnsKeys> carried(shared.carried);
  OwnSums<T, kSize, kOwnsKeys> d_scored;
  OwnSums<T, kSize, kOwnsKeys> d_values;  // Used only if the block owns keys.
  float mean = 0;
  if constexpr (!kOwnsKeys) {
    const int query = warp_start + StripRow();
    mean = MeanGradient<T, kSize>(head, at, query);
    if (StripBlock() == 0 && query < head.length()) head.OfQuery(at.means, query) = mean;
  }

  for (int start = 0; start < head.length(); start += kTensorTile) {
    load_tiles(!kOwnsKeys, start);
    const int count = has_rows ? min(head.length() - start, kTensorTile) : 0;
#pragma unroll 1
    for (int first = 0; first < count; first += kPatchRows) {
      const int query = kOwnsKeys ? start + first + Lane() : warp_start + StripRow();
      const int key = kOwnsKeys ? warp_start : start + first + StripBlock() * kSide;
      const bool exists = query < head.length();
      const int keys = exists ? head.length() - key : 0;
      const float log_sum = exists ? head.OfQuery(at.log_sum_exp, query) * kLog2E : 0;
      if (kOwnsKeys) mean = exists ? head.OfQuery(at.means, query) : 0;
      scored.Dots(shared.scored, first, patches[0]);
      carried.Dots(shared.carried, first, patches[1]);
      __syncwarp();
      Strip kept = ReadStrip(patches[0]);      // The dot products, at first.
      Strip d_scores = ReadStrip(patches[1]);  // The gradient of `kept`, at first.
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Octet factors =
            DropoutFactors(dropout, head.sample(), Head::DropoutRow(query), key + half * kOctet);
#pragma unroll
        for (int i = 0; i < kOctet; ++i) {
          const float probability =
              half * kOctet + i < keys ? exp2f(kept[half][i] * scale - log_sum) : 0;
          kept[half][i] = probability * factors[i];
          d_scores[half][i] = probability * (d_scores[half][i] * factors[i] - mean);
        }
      }
      __syncwarp();
      const RoundedPatch<T>& slopes = WriteStrip<T>(d_scores, patches[0]);
      if constexpr (kOwnsKeys) {
        const RoundedPatch<T>& weights = WriteStrip<T>(kept, patches[1]);
        __syncwarp();
        d_values.Add(weights, shared.carried, first);
      } else {
        __syncwarp();
      }
      d_scored.Add(slopes, shared.scored, first);
      __syncwarp();
    }
  }
  WriteGradient(head, at, kOwnsKeys ? Part::kKey : Part::kQuery, head.scale(), d_scored);
  if constexpr (kOwnsKeys) WriteGradient(head, at, Part::kValue, 1, d_values);
}

enum class FusedPass { kForward, kQueries, kKeys };

template <typename T, int kSize, FusedPass kPass>
__global__ void __launch_bounds__(kThreads)
    FusedAttentionKernel(AttentionShape shape, Dropout dropout, FusedTensors<T> tensors) {
  const Head head(shape, kTensorTile);
  if (head.own_start() >= head.length()) {
    if (kPass == FusedPass::kQueries && tensors.bias_partials != nullptr && Thread() < kSize) {
      head.OfBlock(tensors.bias_partials, Part::kQuery)[Thread()] = 0;
      head.OfBlock(tensors.bias_partials, Part::kKey)[Thread()] = 0;
      head.OfBlock(tensors.bias_partials, Part::kValue)[Thread()] = 0;
    }
    return;
  }
  if constexpr (!kTensorCoresTake<T>) {
    __trap();
  } else if constexpr (kPass == FusedPass::kForward) {
    FusedForward<T, kSize>(head, dropout, tensors);
  } else {
    FusedBackward<T, kSize, kPass == FusedPass::kKeys>(head, dropout, tensors);
  }
}

template <FusedPass kPass>
cudaError_t LaunchFused(cudaStream_t stream, AttentionShape shape, ConstValues qkv, Dropout dropout,
                        AttentionState state, ConstValues d_context = {}, float* means = nullptr,
                        Values d_qkv = {}, float* bias_partials = nullptr) {
  return WithType(qkv, [&]<typename T>(const T* typed) {
    if constexpr (std::is_same_v<T, float>) {
      return cudaErrorInvalidValue;
    } else {
      const bool narrow = shape.head_size == 32;
      return Launch(
          narrow ? FusedAttentionKernel<T, 32, kPass> : FusedAttentionKernel<T, 64, kPass>,
          {BlockPerTile(shape, kTensorTile),
           narrow ? sizeof(FusedMemory<T, 32>) : sizeof(FusedMemory<T, 64>)},
          stream, shape, dropout,
          FusedTensors<T>{typed, state.context.as<T>(), state.log_sum_exp, d_context.as<T>(), means,
                          d_qkv.as<T>(), bias_partials});
    }
  });
}

}  // namespace

bool CanFuseAttention(AttentionShape shape, std::initializer_list<ConstValues> tensors) {
  for (const ConstValues tensor : tensors) {
    if (tensor.dtype() == Dtype::kFp32) return false;
    if (reinterpret_cast<uintptr_t>(tensor.data()) % sizeof(uint4) != 0) return false;
  }
  return shape.head_size == 32 || shape.head_size == 64;
}

cudaError_t FusedAttentionForward(cudaStream_t stream, AttentionShape shape, ConstValues qkv,
                                  Dropout dropout, AttentionState state) {
  return LaunchFused<FusedPass::kForward>(stream, shape, qkv, dropout, state);
}

int64_t FusedAttentionScratch(AttentionShape shape) {
  const int64_t blocks = BlockPerTile(shape, kTensorTile).x;
  return (shape.tokens + blocks * 3 * shape.head_size) * shape.heads;
}

cudaError_t FusedAttentionBackward(cudaStream_t stream, AttentionShape shape, ConstValues qkv,
                                   Dropout dropout, AttentionState state, ConstValues d_context,
                                   float* scratch, Values d_qkv, float* d_bias) {
  float* const means = scratch;
  float* const partials = d_bias == nullptr ? nullptr : means + int64_t{shape.tokens} * shape.heads;
  cudaError_t error = LaunchFused<FusedPass::kQueries>(stream, shape, qkv, dropout, state,
                                                       d_context, means, d_qkv, partials);
  if (error != cudaSuccess) return error;
  error = LaunchFused<FusedPass::kKeys>(stream, shape, qkv, dropout, state, d_context, means, d_qkv,
                                        partials);
  if (error != cudaSuccess) return error;
  const int columns = 3 * shape.heads * shape.head_size;
  return AddSlices(stream, static_cast<int>(BlockPerTile(shape, kTensorTile).x), columns, columns,
                   partials, {d_bias});
}

}  // namespace shoal::cuda::kernels
