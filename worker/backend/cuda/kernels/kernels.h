// Our own kernels. Each function queues its work on `stream`, whose GPU must be the current one,
// and returns whether it could. One named after an operation of Device has that operation's
// contract. No kernel uses atomics, so the same inputs give the same bits.
//
// A `stride` is the distance between rows, in elements. A `scratch` holds as many floats as the
// function beside it says, and is aligned to 16 bytes.
#ifndef WORKER_BACKEND_CUDA_KERNELS_KERNELS_H_
#define WORKER_BACKEND_CUDA_KERNELS_KERNELS_H_

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <initializer_list>

#include "models/device.h"

namespace shoal::cuda::kernels {

// rows.cu
cudaError_t GatherRows(cudaStream_t stream, int rows, int columns, ConstValues table,
                       const int32_t* indices, WriteMode mode, Values y);
cudaError_t SumRows(cudaStream_t stream, int rows, int columns,
                    const std::array<Lookup, 3>& lookups, Values y);
cudaError_t ScatterAddRows(cudaStream_t stream, int rows, int columns, ConstValues x,
                           const int32_t* indices, float* scratch, Values table);
int64_t ScatterScratch(int rows, int columns);

// elementwise.cu
cudaError_t Scale(cudaStream_t stream, int64_t count, float factor, float* x);
cudaError_t Convert(cudaStream_t stream, int64_t count, ConstValues from, Values to);
cudaError_t AddValues(cudaStream_t stream, int64_t count, ConstValues x, Values y);
cudaError_t ScalePixels(cudaStream_t stream, ImageShape shape, const uint8_t* bytes,
                        const PixelScale& scale, Values y);
cudaError_t ApplyDropout(cudaStream_t stream, TokenMatrix matrix, Dropout dropout, ConstValues x,
                         Values y);
// y[m, c, r] = (or +=) x[m, r, c], for each of `matrices`.
cudaError_t Transpose(cudaStream_t stream, int matrices, int rows, int columns, const float* x,
                      WriteMode mode, Values y);
// FixedPointSum::Add for one gradient. Sets `*left_out` to 1 if it leaves out an element.
cudaError_t AddRounded(cudaStream_t stream, int64_t count, const float* x, float limit,
                       int64_t* sums, int64_t* left_out);

// bias.cu
// y[r] += bias, for each row. The two may have any dtypes.
cudaError_t AddBias(cudaStream_t stream, int64_t rows, int columns, int64_t stride,
                    ConstValues bias, Values y);
// sums[c] += the sum over r of x[r, c].
cudaError_t AddColumnSums(cudaStream_t stream, int64_t rows, int columns, int64_t stride,
                          ConstValues x, float* scratch, float* sums);
int64_t ColumnSumScratch(int64_t rows, int columns);

// activation.cu
cudaError_t ActivationForward(cudaStream_t stream, Activation activation, int64_t count,
                              ConstValues x, Values y);
cudaError_t ActivationBackward(cudaStream_t stream, Activation activation, int64_t count,
                               ConstValues x, Values gradient);
// ActivationBackward and then AddColumnSums, in one pass. `d_bias` may be null.
cudaError_t BiasActivationBackward(cudaStream_t stream, Activation activation, int rows,
                                   int columns, ConstValues x, Values gradient, float* scratch,
                                   float* d_bias);

// layer_norm.cu
cudaError_t LayerNormForward(cudaStream_t stream, TokenMatrix matrix, ConstValues x,
                             Dropout dropout, ConstValues residual, Affine layer, float epsilon,
                             LayerNormState state, Values y);
cudaError_t LayerNormBackward(cudaStream_t stream, TokenMatrix matrix, Dropout dropout,
                              const float* weight, LayerNormState state, Values gradient,
                              Values d_x, float* scratch, AffineGradient d_layer,
                              float* d_input_bias);
int64_t LayerNormScratch(int rows, int columns);

// fused_attention.cu
// Whether the next two take this shape and these tensors, which are all of a call's Values.
bool CanFuseAttention(AttentionShape shape, std::initializer_list<ConstValues> tensors);
cudaError_t FusedAttentionForward(cudaStream_t stream, AttentionShape shape, ConstValues qkv,
                                  Dropout dropout, AttentionState state);
cudaError_t FusedAttentionBackward(cudaStream_t stream, AttentionShape shape, ConstValues qkv,
                                   Dropout dropout, AttentionState state, ConstValues d_context,
                                   float* scratch, Values d_qkv, float* d_bias);
int64_t FusedAttentionScratch(AttentionShape shape);

// plain_attention.cu. The context is fp32, and `scratch` holds tokens * heads floats.
cudaError_t PlainAttentionForward(cudaStream_t stream, AttentionShape shape, const float* qkv,
                                  Dropout dropout, AttentionState state);
cudaError_t PlainAttentionBackward(cudaStream_t stream, AttentionShape shape, const float* qkv,
                                   Dropout dropout, AttentionState state, const float* d_context,
                                   float* scratch, float* d_qkv);

// batch_norm.cu
cudaError_t BatchStatistics(cudaStream_t stream, ImageShape shape, ConstValues x, float* scratch,
                            MeanAndVariance<float> statistics, float share,
                            MeanAndVariance<float> sums);
cudaError_t BatchNormForward(cudaStream_t stream, const BatchNorm& norm, ConstValues residual,
                             Values y);
cudaError_t BatchNormBackward(cudaStream_t stream, const BatchNorm& norm, ConstValues y,
                              Values gradient, Values d_x, float* scratch, AffineGradient d_layer);
int64_t BatchNormScratch(ImageShape shape);

// plain_convolution.cu. `filter` and `d_filter` are [filters, kernel, kernel, filter_channels].
cudaError_t PlainConvolutionForward(cudaStream_t stream, ConvolutionShape shape, ConstValues x,
                                    ConstValues filter, Values y);
cudaError_t PlainConvolutionBackwardInput(cudaStream_t stream, ConvolutionShape shape,
                                          ConstValues d_y, ConstValues filter, WriteMode mode,
                                          Values d_x);
// Sets `d_filter`.
cudaError_t PlainConvolutionBackwardFilter(cudaStream_t stream, ConvolutionShape shape,
                                           ConstValues x, ConstValues d_y, float* d_filter);

// pooling.cu
cudaError_t MaxPoolForward(cudaStream_t stream, PoolShape shape, ConstValues x, Values y);
cudaError_t MaxPoolBackward(cudaStream_t stream, PoolShape shape, ConstValues x, ConstValues d_y,
                            float* scratch, Values d_x);
int64_t MaxPoolScratch(PoolShape shape);
cudaError_t AveragePoolForward(cudaStream_t stream, ImageShape input, ConstValues x, Values y);
cudaError_t AveragePoolBackward(cudaStream_t stream, ImageShape input, ConstValues d_y, Values d_x);

// losses.cu
// The gradient has the same stride, and may overwrite logits of its own dtype.
cudaError_t CrossEntropy(cudaStream_t stream, int rows, int classes, int64_t stride,
                         ConstValues logits, const int32_t* labels, float* losses,
                         LossGradient gradient);
cudaError_t SpanCrossEntropy(cudaStream_t stream, int sequences, const int32_t* offsets,
                             const float* logits, const int32_t* labels, float* losses,
                             LossGradient gradient);
cudaError_t MeanValueLoss(cudaStream_t stream, ValueLoss loss, int rows, int columns,
                          const float* logits, const float* values, float* losses,
                          LossGradient gradient);
cudaError_t ArgMax(cudaStream_t stream, int rows, int columns, int64_t stride, ConstValues x,
                   int32_t* choices);

}  // namespace shoal::cuda::kernels

#endif  // WORKER_BACKEND_CUDA_KERNELS_KERNELS_H_
