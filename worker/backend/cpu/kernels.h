// The operations written in Highway, each compiled for several instruction sets and chosen at run
// time. Those that share a name with a method of Device have its contract. No result depends on
// the number of threads, and a NaN among the inputs reaches the outputs.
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

// rows.cc
void GatherRows(Threads threads, int rows, int columns, const float* table, const int32_t* indices,
                WriteMode mode, float* y);
void ScatterAddRows(Threads threads, int rows, int columns, const float* x, const int32_t* indices,
                    float* table);
// sums[c] += the sum over r of x[r][c], each times factors[r][c] unless `factors` is null.
// Does nothing if `sums` is null.
void AddColumnSums(Threads threads, int rows, int columns, const float* x, const float* factors,
                   float* sums);

// activation.cc
void ActivationForward(Threads threads, Activation activation, int64_t count, const float* x,
                       float* y);
void ActivationBackward(Threads threads, Activation activation, int64_t count, const float* x,
                        float* gradient);
void CrossEntropy(Threads threads, int rows, int classes, const float* logits,
                  const int32_t* labels, float smoothing, float* losses, float* d_logits);
void Add(Threads threads, int64_t count, const float* x, float* y);

// layer_norm.cc
void ApplyDropout(Threads threads, TokenMatrix matrix, Dropout dropout, const float* x, float* y);
void LayerNormForward(Threads threads, TokenMatrix matrix, const float* x, Dropout dropout,
                      const float* residual, Affine layer, float epsilon, LayerNormState state,
                      float* y);
void LayerNormBackward(Threads threads, TokenMatrix matrix, Dropout dropout, const float* weight,
                       LayerNormState state, float* gradient, float* d_x, AffineGradient d_layer);

// attention.cc. These fail only if `scratch` cannot grow.
absl::Status AttentionForward(Threads threads, Scratch& scratch, AttentionShape shape,
                              const float* qkv, Dropout dropout, AttentionState state);
absl::Status AttentionBackward(Threads threads, Scratch& scratch, AttentionShape shape,
                               const float* qkv, Dropout dropout, AttentionState state,
                               const float* d_context, float* d_qkv);

// batch_norm.cc. These fail only if `scratch` cannot grow.
absl::Status BatchStatistics(Threads threads, Scratch& scratch, ImageShape shape, const float* x,
                             MeanAndVariance<float> statistics, float share,
                             MeanAndVariance<float> sums);
absl::Status BatchNormForward(Threads threads, Scratch& scratch, const BatchNorm& norm,
                              const float* residual, float* y);
absl::Status BatchNormBackward(Threads threads, Scratch& scratch, const BatchNorm& norm,
                               const float* y, float* gradient, float* d_x, AffineGradient d_layer);

// pooling.cc
void MaxPoolForward(Threads threads, PoolShape shape, const float* x, float* y);
void MaxPoolBackward(Threads threads, PoolShape shape, const float* x, const float* d_y,
                     float* d_x);
void AveragePoolForward(Threads threads, ImageShape input, const float* x, float* y);
void AveragePoolBackward(Threads threads, ImageShape input, const float* d_y, float* d_x);

}  // namespace shoal::cpu

#endif  // WORKER_BACKEND_CPU_KERNELS_H_
