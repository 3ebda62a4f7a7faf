// The CPU's operations. Those that share a name with a method of Device have its contract.
#ifndef WORKER_BACKEND_CPU_KERNELS_H_
#define WORKER_BACKEND_CPU_KERNELS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "models/device.h"
#include "worker/backend/cpu/memory.h"
#include "worker/backend/cpu/threads.h"

namespace shoal::cpu {

// instruction_set.cc
// The Highway targets that are compiled in and that this machine has, the chosen one first.
std::vector<int64_t> AvailableTargets();
// Makes the whole process use the last available target, or the first again. No kernel may be
// running.
void UsePlainestKernels(bool plainest);
// Names the processor and its instruction set: "AMD EPYC, AVX2".
std::string ProcessorDescription();
std::string OneDnnVersion();
// Names the instruction sets that Highway and oneDNN have chosen on this machine.
std::string KernelNames();

// The operations that are declared as pointers are written in Highway, and compiled for several
// instruction sets. No result depends on the number of threads, and a NaN in the inputs reaches the
// outputs. This macro defines such a pointer, so that each call runs the chosen `name##Kernel`.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here.
#define SHOAL_DISPATCH(name)                           \
  HWY_EXPORT(name##Kernel);                            \
  constinit decltype(name) name = [](auto... all) {    \
    return HWY_DYNAMIC_DISPATCH(name##Kernel)(all...); \
  }
// NOLINTEND(bugprone-macro-parentheses)

// rows.cc
extern void (*const GatherRows)(Threads threads, int rows, int columns, const float* table,
                                const int32_t* indices, WriteMode mode, float* y);
extern void (*const ScatterAddRows)(Threads threads, int rows, int columns, const float* x,
                                    const int32_t* indices, float* table);
// sums[c] += the sum over r of x[r][c], each times factors[r][c] unless `factors` is null.
// Does nothing if `sums` is null.
extern void (*const AddColumnSums)(Threads threads, int rows, int columns, const float* x,
                                   const float* factors, float* sums);

// activation.cc
extern void (*const ActivationForward)(Threads threads, Activation activation, int64_t count,
                                       const float* x, float* y);
extern void (*const ActivationBackward)(Threads threads, Activation activation, int64_t count,
                                        const float* x, float* gradient);
extern void (*const CrossEntropy)(Threads threads, int rows, int classes, const float* logits,
                                  const int32_t* labels, float smoothing, float* losses,
                                  float* d_logits);
extern void (*const Add)(Threads threads, int64_t count, const float* x, float* y);

// layer_norm.cc
extern void (*const ApplyDropout)(Threads threads, TokenMatrix matrix, Dropout dropout,
                                  const float* x, float* y);
extern void (*const LayerNormForward)(Threads threads, TokenMatrix matrix, const float* x,
                                      Dropout dropout, const float* residual, Affine layer,
                                      float epsilon, LayerNormState state, float* y);
extern void (*const LayerNormBackward)(Threads threads, TokenMatrix matrix, Dropout dropout,
                                       const float* weight, LayerNormState state, float* gradient,
                                       float* d_x, AffineGradient d_layer);

// attention.cc. These fail only if `scratch` cannot grow.
extern absl::Status (*const AttentionForward)(Threads threads, Scratch& scratch,
                                              AttentionShape shape, const float* qkv,
                                              Dropout dropout, AttentionState state);
extern absl::Status (*const AttentionBackward)(Threads threads, Scratch& scratch,
                                               AttentionShape shape, const float* qkv,
                                               Dropout dropout, AttentionState state,
                                               const float* d_context, float* d_qkv);

// batch_norm.cc. These fail only if `scratch` cannot grow.
extern absl::Status (*const BatchStatistics)(Threads threads, Scratch& scratch, ImageShape shape,
                                             const float* x, MeanAndVariance<float> statistics,
                                             float share, MeanAndVariance<float> sums);
extern absl::Status (*const BatchNormForward)(Threads threads, Scratch& scratch,
                                              const BatchNorm& norm, const float* residual,
                                              float* y);
extern absl::Status (*const BatchNormBackward)(Threads threads, Scratch& scratch,
                                               const BatchNorm& norm, const float* y,
                                               float* gradient, float* d_x, AffineGradient d_layer);

// pooling.cc
extern void (*const MaxPoolForward)(Threads threads, PoolShape shape, const float* x, float* y);
extern void (*const MaxPoolBackward)(Threads threads, PoolShape shape, const float* x,
                                     const float* d_y, float* d_x);
extern void (*const AveragePoolForward)(Threads threads, ImageShape input, const float* x,
                                        float* y);
extern void (*const AveragePoolBackward)(Threads threads, ImageShape input, const float* d_y,
                                         float* d_x);

// linear.cc
absl::Status LinearForward(Threads threads, LinearShape shape, const float* x, Affine layer,
                           float* y);
absl::Status LinearBackwardInput(Threads threads, LinearShape shape, const float* d_y,
                                 const float* weight, WriteMode mode, float* d_x);
absl::Status LinearActivationForward(Threads threads, LinearShape shape, const float* x,
                                     Affine layer, Activation activation, float* before,
                                     float* after);
absl::Status LinearActivationBackward(Threads threads, LinearShape shape, const float* d_y,
                                      const float* weight, Activation activation,
                                      const float* before, float* d_before);
absl::Status LinearBackwardWeights(Threads threads, LinearShape shape, const float* x,
                                   const float* d_y, AffineGradient d_layer);

// losses.cc has operations that take too little of a pass to need vectors.
void WeightedCrossEntropy(Threads threads, int rows, int classes, const float* logits,
                          const int32_t* labels, float* losses, LossGradient gradient);
void SpanCrossEntropy(int sequences, const int32_t* offsets, const float* logits,
                      const int32_t* labels, float* losses, float* d_logits);
void MeanValueLoss(ValueLoss loss, int rows, int columns, const float* logits, const float* values,
                   float* losses, float* d_logits);
void ArgMax(Threads threads, int rows, int columns, const float* x, int32_t* choices);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_KERNELS_H_
