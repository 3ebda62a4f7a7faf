#include <cfloat>

#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/kernels/launch.cuh"
#include "worker/backend/cuda/kernels/octets.cuh"

namespace shoal::cuda::kernels {
namespace {

// In the cross-entropy kernels a block takes a row or a sequence, since a row may be as wide as a
// vocabulary. The gradient may overwrite the logits: all threads read the label's before the first
// barrier, and each of the others has one reader, which is its writer.

// Reads the row twice: for a running maximum and sum, and then for the gradient.
__global__ void CrossEntropyKernel(int classes, int64_t stride, ConstValues logits,
                                   const int32_t* labels, float* losses, Values d_logits,
                                   float factor, float smoothing) {
  const int64_t start = blockIdx.x * stride;
  const int label = labels[blockIdx.x];
  const float labelled = Get(logits, start + label);
  float own_largest = -FLT_MAX;
  float own_sum = 0;
  float own_leads = 0;
  for (int first = Thread() * kOctet; first < classes; first += kThreads * kOctet) {
    Octet octet = Load(logits + (start + first), classes - first);
    const float before = own_largest;
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      own_leads += first + i < classes ? labelled - octet[i] : 0;
      if (first + i >= classes) octet[i] = -INFINITY;
      own_largest = fmaxf(own_largest, octet[i]);
    }
    own_sum *= expf(before - own_largest);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) own_sum += expf(octet[i] - own_largest);
  }
  const float largest = BlockMax(own_largest);
  const float sum = BlockSum(own_sum * expf(own_largest - largest));
  const float spread = smoothing / static_cast<float>(classes);
  const float smoothed = smoothing > 0 ? spread * BlockSum(own_leads) : 0;
  if (Thread() == 0) losses[blockIdx.x] = logf(sum) - (labelled - largest) + smoothed;
  if (!d_logits) return;

  const float inverse_sum = 1 / sum;
  for (int first = Thread() * kOctet; first < classes; first += kThreads * kOctet) {
    Octet octet = Load(logits + (start + first), classes - first);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      const float probability = expf(octet[i] - largest) * inverse_sum;
      octet[i] = factor * (first + i == label ? (probability - 1) + (smoothing - spread)
                                              : probability - spread);
    }
    Store(octet, d_logits + (start + first), classes - first);
  }
}

// A class's target is its share of the smoothed label times its weight, so the targets need not add
// up to 1.
__global__ void WeightedCrossEntropyKernel(int classes, int64_t stride, ConstValues logits,
                                           const int32_t* labels, const float* weights,
                                           float* losses, Values d_logits, float factor,
                                           float smoothing) {
  const int64_t start = blockIdx.x * stride;
  const int label = labels[blockIdx.x];
  const float spread = smoothing / static_cast<float>(classes);
  const auto target = [&](int c) {
    return weights[c] * (c == label ? 1 - smoothing + spread : spread);
  };
  float largest = -INFINITY;
  for (int c = Thread(); c < classes; c += kThreads) {
    largest = fmaxf(largest, Get(logits, start + c));
  }
  largest = BlockMax(largest);
  float sum = 0;
  float targets = 0;
  float lags = 0;
  for (int c = Thread(); c < classes; c += kThreads) {
    const float lag = largest - Get(logits, start + c);
    sum += expf(-lag);
    targets += target(c);
    lags += target(c) * lag;
  }
  sum = BlockSum(sum);
  targets = BlockSum(targets);
  lags = BlockSum(lags);
  if (Thread() == 0) losses[blockIdx.x] = targets * logf(sum) + lags;
  for (int c = Thread(); d_logits && c < classes; c += kThreads) {
    const float probability = expf(Get(logits, start + c) - largest) / sum;
    Set(d_logits, start + c, factor * (targets * probability - target(c)));
  }
}

__global__ void SpanCrossEntropyKernel(const int32_t* offsets, const float* logits,
                                       const int32_t* labels, float* losses, Values d_logits,
                                       float factor) {
  constexpr int64_t kEnds = 2;
  constexpr float kShare = 0.5F;
  const int64_t sequence = blockIdx.x;
  const int length = offsets[sequence + 1] - offsets[sequence];
  float loss = 0;
  for (int end = 0; end < kEnds; ++end) {
    const auto place = [&](int token) { return (offsets[sequence] + token) * kEnds + end; };
    const int label = labels[sequence * kEnds + end];
    const float labelled = logits[place(label)];
    float largest = -INFINITY;
    for (int t = Thread(); t < length; t += kThreads) largest = fmaxf(largest, logits[place(t)]);
    largest = BlockMax(largest);
    float sum = 0;
    for (int t = Thread(); t < length; t += kThreads) sum += expf(logits[place(t)] - largest);
    sum = BlockSum(sum);
    loss += logf(sum) - (labelled - largest);
    for (int t = Thread(); d_logits && t < length; t += kThreads) {
      const float probability = expf(logits[place(t)] - largest) / sum;
      Set(d_logits, place(t), factor * kShare * (probability - (t == label ? 1.0F : 0.0F)));
    }
  }
  if (Thread() == 0) losses[sequence] = kShare * loss;
}

// A warp takes a row.
__global__ void MeanValueLossKernel(ValueLoss loss, int rows, int columns, const float* logits,
                                    const float* values, float* losses, Values d_logits,
                                    float factor) {
  const int64_t row = WarpRow();
  if (row >= rows) return;
  float sum = 0;
  for (int column = Lane(); column < columns; column += kLanes) {
    const int64_t i = row * columns + column;
    const float x = logits[i];
    const float y = values[i];
    const bool squared = loss == ValueLoss::kSquaredError;
    sum += squared ? (x - y) * (x - y) : fmaxf(x, 0) - x * y + log1pf(expf(-fabsf(x)));
    const float slope = squared ? 2 * (x - y) : 1 / (1 + expf(-x)) - y;
    if (d_logits) Set(d_logits, i, factor * slope / columns);
  }
  sum = WarpSum(sum);
  if (Lane() == 0) losses[row] = sum / columns;
}

struct Candidate {
  float value;
  int column;
};
using Candidates = Candidate[kThreads];

// A block takes a row. Each thread finds the best of its columns, and the first picks among those.
__global__ void ArgMaxKernel(int columns, int64_t stride, ConstValues x, int32_t* choices) {
  const ConstValues row = x + blockIdx.x * stride;
  Candidate best = {-INFINITY, 0};
  for (int first = Thread() * kOctet; first < columns; first += kThreads * kOctet) {
    const Octet octet = Load(row + first, columns - first);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      if (first + i < columns && octet[i] > best.value) best = {octet[i], first + i};
    }
  }
  Candidates& candidates = SharedMemory<Candidates>();
  candidates[Thread()] = best;
  __syncthreads();
  if (Thread() != 0) return;
  for (const Candidate& other : candidates) {
    if (other.value > best.value || (other.value == best.value && other.column < best.column)) {
      best = other;
    }
  }
  choices[blockIdx.x] = best.column;
}

}  // namespace

cudaError_t CrossEntropy(cudaStream_t stream, int rows, int classes, int64_t stride,
                         ConstValues logits, const int32_t* labels, float* losses,
                         LossGradient gradient) {
  if (gradient.class_weights != nullptr) {
    return Launch(WeightedCrossEntropyKernel, {dim3(rows), sizeof(WarpResults)}, stream, classes,
                  stride, logits, labels, gradient.class_weights, losses, gradient.d_logits,
                  gradient.factor, gradient.smoothing);
  }
  return Launch(CrossEntropyKernel, {dim3(rows), sizeof(WarpResults)}, stream, classes, stride,
                logits, labels, losses, gradient.d_logits, gradient.factor, gradient.smoothing);
}

cudaError_t SpanCrossEntropy(cudaStream_t stream, int sequences, const int32_t* offsets,
                             const float* logits, const int32_t* labels, float* losses,
                             LossGradient gradient) {
  return Launch(SpanCrossEntropyKernel, {dim3(sequences), sizeof(WarpResults)}, stream, offsets,
                logits, labels, losses, gradient.d_logits, gradient.factor);
}

cudaError_t MeanValueLoss(cudaStream_t stream, ValueLoss loss, int rows, int columns,
                          const float* logits, const float* values, float* losses,
                          LossGradient gradient) {
  return Launch(MeanValueLossKernel, WarpPerRow(rows), stream, loss, rows, columns, logits, values,
                losses, gradient.d_logits, gradient.factor);
}

cudaError_t ArgMax(cudaStream_t stream, int rows, int columns, int64_t stride, ConstValues x,
                   int32_t* choices) {
  return Launch(ArgMaxKernel, {dim3(rows), sizeof(Candidates)}, stream, columns, stride, x,
                choices);
}

}  // namespace shoal::cuda::kernels
