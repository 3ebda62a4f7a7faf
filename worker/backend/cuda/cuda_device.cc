#include "worker/backend/cuda/cuda_device.h"

#include <nvtx3/nvToolsExt.h>

#include <array>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/backend/cuda/attention.h"
#include "worker/backend/cuda/convolution.h"
#include "worker/backend/cuda/errors.h"
#include "worker/backend/cuda/kernels/kernels.h"
#include "worker/backend/cuda/matmul.h"
#include "worker/backend/cuda/staging.h"

namespace shoal::cuda {
namespace {

// Pointwise convolutions go to cuBLASLt, which gives an fp32 gradient from 16-bit images and needs
// no filters transposed.
std::optional<LinearShape> AsLinear(ConvolutionShape shape) {
  if (!shape.pointwise() || !std::in_range<int>(shape.input.pixels())) return std::nullopt;
  return LinearShape{static_cast<int>(shape.input.pixels()), shape.input.channels, shape.filters};
}

// Calls visit(first output, outputs, first weight) for as many of a layer's outputs as fill 16-byte
// words, and for the rest. cuBLASLt's fastest kernels take only the former, and BERT has 30,522.
template <typename Visit>
void ForEachPart(LinearShape shape, const Visit& visit) {
  const int whole = shape.outputs / Decoding::Padded(1) * Decoding::Padded(1);
  if (whole > 0) visit(0, whole, 0);
  if (whole < shape.outputs) visit(whole, shape.outputs - whole, int64_t{whole} * shape.inputs);
}

class CudaDevice final : public Device {
 public:
  CudaDevice(Stream& stream, bool tf32, bool deterministic)
      : stream_(stream),
        matmul_(stream, {.tf32 = tf32, .deterministic = deterministic}),
        convolution_(stream, tf32, deterministic) {}
  ~CudaDevice() override { stream_.FreeRetired(); }

  absl::Status Open() {
    stream_.Run([&] {
      cudaDeviceProp properties = {};
      RETURN_IF_ERROR(CUDA_CALL(cudaGetDeviceProperties, &properties, stream_.ordinal()));
      description_ = absl::StrCat(properties.name, " (cuda:", stream_.ordinal(), ")");
      RETURN_IF_ERROR(staging_.Open());
      return matmul_.Open();
    });
    return stream_.status();
  }

  std::string Description() const override { return description_; }

  absl::StatusOr<DeviceMemory> Allocate(size_t bytes) override { return stream_.Allocate(bytes); }

  void CopyToDevice(const void* host, size_t bytes, void* destination) override {
    stream_.Run([&] { return staging_.CopyToDevice(host, bytes, destination); });
  }

  void CopyToHost(const void* source, size_t bytes, void* host) override {
    stream_.Run([&] { return staging_.CopyToHost(source, bytes, host); });
  }

  void Zero(Values x, int64_t count) override {
    stream_.Queue("Zero", [&](cudaStream_t stream) {
      return cudaMemsetAsync(x.data(), 0, count * BytesOf(x.dtype()), stream);
    });
  }

  void Convert(int64_t count, ConstValues from, Values to) override {
    stream_.Queue("Convert", kernels::Convert, count, from, to);
  }

  absl::Status Synchronize() override {
    RETURN_IF_ERROR(stream_.Wait());
    staging_.Finish();
    stream_.FreeRetired();
    return absl::OkStatus();
  }

  void BeginRange(const char* name) override { nvtxRangePushA(name); }
  void EndRange() override { nvtxRangePop(); }

  void GatherRows(int rows, int columns, ConstValues table, const int32_t* indices, WriteMode mode,
                  Values y) override {
    stream_.Queue("GatherRows", kernels::GatherRows, rows, columns, table, indices, mode, y);
  }

  void SumRows(int rows, int columns, const std::array<Lookup, 3>& lookups, Values y) override {
    stream_.Queue("SumRows", kernels::SumRows, rows, columns, lookups, y);
  }

  void ScatterAddRows(int rows, int columns, ConstValues x, const int32_t* indices,
                      Values table) override {
    stream_.Queue("ScatterAddRows", kernels::ScatterAddRows, rows, columns, x, indices,
                  ReserveScratch(kernels::ScatterScratch(rows, columns)), table);
  }

  void Scale(int64_t count, float factor, float* x) override {
    stream_.Queue("Scale", kernels::Scale, count, factor, x);
  }

  void Add(int64_t count, ConstValues x, Values y) override {
    stream_.Queue("Add", kernels::AddValues, count, x, y);
  }

  void LinearForward(LinearShape shape, ConstValues x, LinearLayer layer, Values y) override {
    Multiply({.m = shape.rows, .n = shape.outputs, .k = shape.inputs, .transpose_b = true}, x,
             layer.weight, WriteMode::kSet, y, layer.bias);
  }

  void LinearBackwardInput(LinearShape shape, ConstValues d_y, ConstValues weight, WriteMode mode,
                           Values d_x) override {
    Multiply({.m = shape.rows, .n = shape.inputs, .k = shape.outputs}, d_y, weight, mode, d_x);
  }

  void LinearBackwardWeights(LinearShape shape, ConstValues x, ConstValues d_y,
                             AffineGradient d_layer) override {
    if (d_layer.weight != nullptr) {
      Multiply({.m = shape.outputs, .n = shape.inputs, .k = shape.rows, .transpose_a = true}, d_y,
               x, WriteMode::kAdd, d_layer.weight);
    }
    AddColumnSums(shape.rows, shape.outputs, shape.outputs, d_y, d_layer.bias);
  }

  void ActivationForward(Activation activation, int64_t count, ConstValues x, Values y) override {
    stream_.Queue("ActivationForward", kernels::ActivationForward, activation, count, x, y);
  }

  void ActivationBackward(Activation activation, int64_t count, ConstValues x,
                          Values gradient) override {
    stream_.Queue("ActivationBackward", kernels::ActivationBackward, activation, count, x,
                  gradient);
  }

  void LinearActivationBackward(LinearShape shape, ConstValues d_y, ConstValues weight,
                                Activation activation, ConstValues before, Values d_before,
                                float* d_bias) override {
    LinearBackwardInput(shape, d_y, weight, WriteMode::kSet, d_before);
    stream_.Queue("BiasActivationBackward", kernels::BiasActivationBackward, activation, shape.rows,
                  shape.inputs, before, d_before,
                  ReserveScratch(kernels::ColumnSumScratch(shape.rows, shape.inputs)), d_bias);
  }

  void ApplyDropout(TokenMatrix matrix, Dropout dropout, ConstValues x, Values y) override {
    if (dropout.rate == 0 && x.data() == y.data()) return;
    stream_.Queue("ApplyDropout", kernels::ApplyDropout, matrix, dropout, x, y);
  }

  void LayerNormForward(TokenMatrix matrix, ConstValues x, Dropout dropout, ConstValues residual,
                        Affine layer, float epsilon, LayerNormState state, Values y) override {
    stream_.Queue("LayerNormForward", kernels::LayerNormForward, matrix, x, dropout, residual,
                  layer, epsilon, state, y);
  }

  void LayerNormBackward(TokenMatrix matrix, Dropout dropout, const float* weight,
                         LayerNormState state, Values gradient, Values d_x, AffineGradient d_layer,
                         float* d_input_bias) override {
    stream_.Queue("LayerNormBackward", kernels::LayerNormBackward, matrix, dropout, weight, state,
                  gradient, d_x,
                  ReserveScratch(kernels::LayerNormScratch(matrix.rows, matrix.columns)), d_layer,
                  d_input_bias);
  }

  void AttentionForward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                        AttentionState state) override {
    stream_.Run([&] { return attention_.Forward(shape, qkv, dropout, state); });
  }

  void AttentionBackward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                         AttentionState state, ConstValues d_context, Values d_qkv,
                         float* d_bias) override {
    stream_.Run(
        [&] { return attention_.Backward(shape, qkv, dropout, state, d_context, d_qkv, d_bias); });
  }

  void ScalePixels(ImageShape shape, const uint8_t* bytes, const PixelScale& scale,
                   Values y) override {
    stream_.Queue("ScalePixels", kernels::ScalePixels, shape, bytes, scale, y);
  }

  void ConvolutionForward(ConvolutionShape shape, ConstValues x, Affine layer, Values y) override {
    if (const std::optional<LinearShape> linear = AsLinear(shape)) {
      LinearForward(*linear, x, {Rounded(shape.weights(), layer.weight, x.dtype())}, y);
    } else {
      stream_.Run([&] { return convolution_.Forward(shape, x, layer.weight, y); });
    }
    if (layer.bias == nullptr) return;
    stream_.Queue("AddBias", kernels::AddBias, shape.output().pixels(), shape.filters,
                  shape.filters, layer.bias, y);
  }

  void ConvolutionBackwardInput(ConvolutionShape shape, ConstValues d_y, const float* weight,
                                WriteMode mode, Values d_x) override {
    if (const std::optional<LinearShape> linear = AsLinear(shape)) {
      return LinearBackwardInput(*linear, d_y, Rounded(shape.weights(), weight, d_y.dtype()), mode,
                                 d_x);
    }
    stream_.Run([&] { return convolution_.BackwardInput(shape, d_y, weight, mode, d_x); });
  }

  void ConvolutionBackwardWeights(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                                  AffineGradient d_layer) override {
    if (const std::optional<LinearShape> linear = AsLinear(shape)) {
      return LinearBackwardWeights(*linear, x, d_y, d_layer);
    }
    if (d_layer.weight != nullptr) {
      stream_.Run([&] { return convolution_.BackwardWeights(shape, x, d_y, d_layer.weight); });
    }
    AddColumnSums(shape.output().pixels(), shape.filters, shape.filters, d_y, d_layer.bias);
  }

  void BatchStatistics(ImageShape shape, ConstValues x, MeanAndVariance<float> statistics,
                       float share, MeanAndVariance<float> sums) override {
    stream_.Queue("BatchStatistics", kernels::BatchStatistics, shape, x,
                  ReserveScratch(kernels::BatchNormScratch(shape)), statistics, share, sums);
  }

  void BatchNormForward(const BatchNorm& norm, ConstValues residual, Values y) override {
    stream_.Queue("BatchNormForward", kernels::BatchNormForward, norm, residual, y);
  }

  void BatchNormBackward(const BatchNorm& norm, ConstValues y, Values gradient, Values d_x,
                         AffineGradient d_layer) override {
    stream_.Queue("BatchNormBackward", kernels::BatchNormBackward, norm, y, gradient, d_x,
                  ReserveScratch(kernels::BatchNormScratch(norm.shape)), d_layer);
  }

  void MaxPoolForward(PoolShape shape, ConstValues x, Values y) override {
    stream_.Queue("MaxPoolForward", kernels::MaxPoolForward, shape, x, y);
  }

  void MaxPoolBackward(PoolShape shape, ConstValues x, ConstValues d_y, Values d_x) override {
    stream_.Queue("MaxPoolBackward", kernels::MaxPoolBackward, shape, x, d_y,
                  ReserveScratch(kernels::MaxPoolScratch(shape)), d_x);
  }

  void AveragePoolForward(ImageShape input, ConstValues x, Values y) override {
    stream_.Queue("AveragePoolForward", kernels::AveragePoolForward, input, x, y);
  }

  void AveragePoolBackward(ImageShape input, ConstValues d_y, Values d_x) override {
    stream_.Queue("AveragePoolBackward", kernels::AveragePoolBackward, input, d_y, d_x);
  }

  void CrossEntropy(int rows, int classes, const float* logits, const int32_t* labels,
                    float* losses, LossGradient gradient) override {
    stream_.Queue("CrossEntropy", kernels::CrossEntropy, rows, classes, classes, logits, labels,
                  losses, gradient);
  }

  void SpanCrossEntropy(int sequences, const int32_t* offsets, const float* logits,
                        const int32_t* labels, float* losses, LossGradient gradient) override {
    stream_.Queue("SpanCrossEntropy", kernels::SpanCrossEntropy, sequences, offsets, logits, labels,
                  losses, gradient);
  }

  void MeanValueLoss(ValueLoss loss, int rows, int columns, const float* logits,
                     const float* values, float* losses, LossGradient gradient) override {
    stream_.Queue("MeanValueLoss", kernels::MeanValueLoss, loss, rows, columns, logits, values,
                  losses, gradient);
  }

  void ArgMax(int rows, int columns, const float* x, int32_t* choices) override {
    stream_.Queue("ArgMax", kernels::ArgMax, rows, columns, columns, x, choices);
  }

  void Decode(const Decoding& call) override {
    const auto [rows, inputs, outputs] = call.shape;
    const int stride = Decoding::Padded(outputs);
    const bool trains = call.choices == nullptr;
    ForEachPart(call.shape, [&](int first, int count, int64_t first_weight) {
      Multiply({.m = rows, .n = count, .k = inputs, .transpose_b = true, .c_stride = stride},
               call.x, call.layer.weight + first_weight, WriteMode::kSet, call.logits + first,
               call.layer.bias + first);
    });
    stream_.Queue("CrossEntropy", kernels::CrossEntropy, rows, outputs, stride, call.logits,
                  call.labels, call.losses,
                  LossGradient(trains ? call.logits : Values(), call.factor));
    if (!trains) {
      return stream_.Queue("ArgMax", kernels::ArgMax, rows, outputs, stride, call.logits,
                           call.choices);
    }
    AddColumnSums(rows, outputs, stride, call.logits, call.d_layer.bias);
    ForEachPart(call.shape, [&](int first, int count, int64_t first_weight) {
      if (call.d_layer.weight == nullptr) return;
      Multiply({.m = count, .n = inputs, .k = rows, .transpose_a = true, .a_stride = stride},
               call.logits + first, call.x, WriteMode::kAdd, call.d_layer.weight + first_weight);
    });
    // `d_x` comes last, since it may overwrite `x`.
    ForEachPart(call.shape, [&](int first, int count, int64_t first_weight) {
      if (!call.d_x) return;
      Multiply({.m = rows, .n = inputs, .k = count, .a_stride = stride}, call.logits + first,
               call.layer.weight + first_weight, first == 0 ? WriteMode::kSet : WriteMode::kAdd,
               call.d_x);
    });
  }

 private:
  // Returns null after a failure, when nothing is launched any more.
  float* ReserveScratch(int64_t count) {
    const absl::StatusOr<float*> scratch = scratch_.Reserve(count);
    stream_.Record(scratch.status());
    return scratch.value_or(nullptr);
  }

  // Returns the weights in `dtype`, valid until the scratch memory is next reserved.
  ConstValues Rounded(int64_t count, const float* weights, Dtype dtype) {
    if (dtype == Dtype::kFp32) return weights;
    const Values rounded(ReserveScratch((count + 1) / 2), dtype);
    Convert(count, weights, rounded);
    return rounded;
  }

  void Multiply(Product product, ConstValues a, ConstValues b, WriteMode mode, Values c,
                ConstValues bias = {}) {
    stream_.Run([&] { return matmul_.Multiply(product, a, b, mode, c, bias); });
  }

  void AddColumnSums(int64_t rows, int columns, int stride, ConstValues x, float* sums) {
    if (sums == nullptr) return;
    stream_.Queue("AddColumnSums", kernels::AddColumnSums, rows, columns, stride, x,
                  ReserveScratch(kernels::ColumnSumScratch(rows, columns)), sums);
  }

  Stream& stream_;
  std::string description_;
  Staging staging_{stream_};
  Matmul matmul_;
  Convolution convolution_;
  Attention attention_{stream_};
  Scratch scratch_{stream_};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> MakeDevice(Stream& stream, Precision precision,
                                                   bool deterministic) {
  auto device = std::make_unique<CudaDevice>(stream, precision == Precision::kTf32, deterministic);
  RETURN_IF_ERROR(device->Open());
  return device;
}

}  // namespace shoal::cuda
