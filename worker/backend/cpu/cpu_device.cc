#include "worker/backend/cpu/cpu_device.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/base/text.h"
#include "worker/backend/cpu/convolution.h"
#include "worker/backend/cpu/fixed_point_sum.h"
#include "worker/backend/cpu/kernels.h"
#include "worker/backend/cpu/memory.h"
#include "worker/backend/cpu/threads.h"

namespace shoal::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads), convolutions_(threads_, scratch_) {}

  std::string Description() const override {
    return absl::StrCat(ProcessorDescription(), ", ", Counted(threads_.count(), "thread"));
  }

  absl::StatusOr<DeviceMemory> Allocate(size_t bytes) override { return cpu::Allocate(bytes); }
  void CopyToDevice(const void* host, size_t bytes, void* destination) override {
    std::memcpy(destination, host, bytes);
  }
  void CopyToHost(const void* source, size_t bytes, void* host) override {
    std::memcpy(host, source, bytes);
  }
  void Zero(Values x, int64_t count) override {
    threads_.Split(count, 1, count, [x](int64_t begin, int64_t end) {
      std::memset(x.floats() + begin, 0, (end - begin) * sizeof(float));
    });
  }
  void Convert(int64_t count, ConstValues from, Values to) override {
    std::copy_n(from.floats(), count, to.floats());
  }
  absl::Status Synchronize() override { return status_; }

  void GatherRows(int rows, int columns, ConstValues table, const int32_t* indices, WriteMode mode,
                  Values y) override {
    cpu::GatherRows(threads_, rows, columns, table.floats(), indices, mode, y.floats());
  }
  void ScatterAddRows(int rows, int columns, ConstValues x, const int32_t* indices,
                      Values table) override {
    cpu::ScatterAddRows(threads_, rows, columns, x.floats(), indices, table.floats());
  }

  void Scale(int64_t count, float factor, float* x) override {
    for (int64_t i = 0; i < count; ++i) x[i] *= factor;
  }

  void Add(int64_t count, ConstValues x, Values y) override {
    cpu::Add(threads_, count, x.floats(), y.floats());
  }

  void LinearForward(LinearShape shape, ConstValues x, LinearLayer layer, Values y) override {
    status_.Update(cpu::LinearForward(threads_, shape, x.floats(), InFloats(layer), y.floats()));
  }
  void LinearBackwardInput(LinearShape shape, ConstValues d_y, ConstValues weight, WriteMode mode,
                           Values d_x) override {
    status_.Update(cpu::LinearBackwardInput(threads_, shape, d_y.floats(), weight.floats(), mode,
                                            d_x.floats()));
  }
  void LinearBackwardWeights(LinearShape shape, ConstValues x, ConstValues d_y,
                             AffineGradient d_layer) override {
    status_.Update(cpu::LinearBackwardWeights(threads_, shape, x.floats(), d_y.floats(), d_layer));
  }

  void ActivationForward(Activation activation, int64_t count, ConstValues x, Values y) override {
    cpu::ActivationForward(threads_, activation, count, x.floats(), y.floats());
  }
  void ActivationBackward(Activation activation, int64_t count, ConstValues x,
                          Values gradient) override {
    cpu::ActivationBackward(threads_, activation, count, x.floats(), gradient.floats());
  }

  void LinearActivationForward(LinearShape shape, ConstValues x, LinearLayer layer,
                               Activation activation, Values before, Values after) override {
    status_.Update(cpu::LinearActivationForward(threads_, shape, x.floats(), InFloats(layer),
                                                activation, before.floats(), after.floats()));
  }
  void LinearActivationBackward(LinearShape shape, ConstValues d_y, ConstValues weight,
                                Activation activation, ConstValues before, Values d_before,
                                float* d_bias) override {
    status_.Update(cpu::LinearActivationBackward(threads_, shape, d_y.floats(), weight.floats(),
                                                 activation, before.floats(), d_before.floats()));
    AddColumnSums(threads_, shape.rows, shape.inputs, d_before.floats(), nullptr, d_bias);
  }

  void ApplyDropout(TokenMatrix matrix, Dropout dropout, ConstValues x, Values y) override {
    cpu::ApplyDropout(threads_, matrix, dropout, x.floats(), y.floats());
  }

  void LayerNormForward(TokenMatrix matrix, ConstValues x, Dropout dropout, ConstValues residual,
                        Affine layer, float epsilon, LayerNormState state, Values y) override {
    cpu::LayerNormForward(threads_, matrix, x.floats(), dropout, residual.floats(), layer, epsilon,
                          state, y.floats());
  }
  void LayerNormBackward(TokenMatrix matrix, Dropout dropout, const float* weight,
                         LayerNormState state, Values gradient, Values d_x, AffineGradient d_layer,
                         float* d_input_bias) override {
    cpu::LayerNormBackward(threads_, matrix, dropout, weight, state, gradient.floats(),
                           d_x.floats(), d_layer);
    AddColumnSums(threads_, matrix.rows, matrix.columns, d_x.floats(), nullptr, d_input_bias);
  }

  void AttentionForward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                        AttentionState state) override {
    status_.Update(cpu::AttentionForward(threads_, scratch_, shape, qkv.floats(), dropout, state));
  }
  void AttentionBackward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                         AttentionState state, ConstValues d_context, Values d_qkv,
                         float* d_bias) override {
    status_.Update(cpu::AttentionBackward(threads_, scratch_, shape, qkv.floats(), dropout, state,
                                          d_context.floats(), d_qkv.floats()));
    AddColumnSums(threads_, shape.tokens, 3 * shape.heads * shape.head_size, d_qkv.floats(),
                  nullptr, d_bias);
  }

  void ScalePixels(ImageShape shape, const uint8_t* bytes, const PixelScale& scale,
                   Values y) override {
    const int channels = shape.channels;
    float* const out = y.floats();
    std::array<std::array<float, 256>, PixelScale::kMaxChannels> values;
    for (int c = 0; c < channels; ++c) {
      for (int byte = 0; byte < 256; ++byte) values[c][byte] = scale.ValueOf(byte, c);
    }
    threads_.Split(shape.elements(), channels, shape.elements(), [&](int64_t begin, int64_t end) {
      for (int64_t pixel = begin; pixel < end; pixel += channels) {
        for (int c = 0; c < channels; ++c) out[pixel + c] = values[c][bytes[pixel + c]];
      }
    });
  }

  void ConvolutionForward(ConvolutionShape shape, ConstValues x, Affine layer, Values y) override {
    status_.Update(convolutions_.Forward(shape, x.floats(), layer, y.floats()));
  }
  void ConvolutionBackwardInput(ConvolutionShape shape, ConstValues d_y, const float* weight,
                                WriteMode mode, Values d_x) override {
    status_.Update(convolutions_.BackwardInput(shape, d_y.floats(), weight, mode, d_x.floats()));
  }
  void ConvolutionBackwardWeights(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                                  AffineGradient d_layer) override {
    status_.Update(convolutions_.BackwardWeights(shape, x.floats(), d_y.floats(), d_layer));
  }

  void BatchStatistics(ImageShape shape, ConstValues x, MeanAndVariance<float> statistics,
                       float share, MeanAndVariance<float> sums) override {
    status_.Update(
        cpu::BatchStatistics(threads_, scratch_, shape, x.floats(), statistics, share, sums));
  }
  void BatchNormForward(const BatchNorm& norm, ConstValues residual, Values y) override {
    status_.Update(cpu::BatchNormForward(threads_, scratch_, norm, residual.floats(), y.floats()));
  }
  void BatchNormBackward(const BatchNorm& norm, ConstValues y, Values gradient, Values d_x,
                         AffineGradient d_layer) override {
    status_.Update(cpu::BatchNormBackward(threads_, scratch_, norm, y.floats(), gradient.floats(),
                                          d_x.floats(), d_layer));
  }

  void MaxPoolForward(PoolShape shape, ConstValues x, Values y) override {
    cpu::MaxPoolForward(threads_, shape, x.floats(), y.floats());
  }
  void MaxPoolBackward(PoolShape shape, ConstValues x, ConstValues d_y, Values d_x) override {
    cpu::MaxPoolBackward(threads_, shape, x.floats(), d_y.floats(), d_x.floats());
  }
  void AveragePoolForward(ImageShape input, ConstValues x, Values y) override {
    cpu::AveragePoolForward(threads_, input, x.floats(), y.floats());
  }
  void AveragePoolBackward(ImageShape input, ConstValues d_y, Values d_x) override {
    cpu::AveragePoolBackward(threads_, input, d_y.floats(), d_x.floats());
  }

  void CrossEntropy(int rows, int classes, const float* logits, const int32_t* labels,
                    float* losses, LossGradient gradient) override {
    if (gradient.class_weights != nullptr) {
      cpu::WeightedCrossEntropy(threads_, rows, classes, logits, labels, losses, gradient);
      return;
    }
    cpu::CrossEntropy(threads_, rows, classes, logits, labels, gradient.smoothing, losses,
                      gradient.d_logits.floats());
    ApplyFactor(int64_t{rows} * classes, gradient);
  }
  void SpanCrossEntropy(int sequences, const int32_t* offsets, const float* logits,
                        const int32_t* labels, float* losses, LossGradient gradient) override {
    cpu::SpanCrossEntropy(sequences, offsets, logits, labels, losses, gradient.d_logits.floats());
    ApplyFactor(int64_t{2} * offsets[sequences], gradient);
  }
  void MeanValueLoss(ValueLoss loss, int rows, int columns, const float* logits,
                     const float* values, float* losses, LossGradient gradient) override {
    cpu::MeanValueLoss(loss, rows, columns, logits, values, losses, gradient.d_logits.floats());
    ApplyFactor(int64_t{rows} * columns, gradient);
  }

  void ArgMax(int rows, int columns, const float* x, int32_t* choices) override {
    cpu::ArgMax(threads_, rows, columns, x, choices);
  }

 private:
  static Affine InFloats(LinearLayer layer) { return {layer.weight.floats(), layer.bias.floats()}; }

  void ApplyFactor(int64_t count, LossGradient gradient) {
    if (gradient.d_logits && gradient.factor != 1) {
      Scale(count, gradient.factor, gradient.d_logits.floats());
    }
  }

  Threads threads_;
  Scratch scratch_;
  Convolutions convolutions_;
  absl::Status status_;
};

class CpuDeviceGroup final : public DeviceGroup {
 public:
  // The devices are either one with all `threads`, or at most `threads` with one each.
  CpuDeviceGroup(int threads, int devices, int threads_each) : threads_(threads) {
    for (int i = 0; i < devices; ++i) devices_.emplace_back(threads_each);
  }

  int size() const override { return static_cast<int>(devices_.size()); }
  Device& device(int index) override { return devices_[index]; }

  absl::Status ForEachDevice(int count, absl::FunctionRef<void(int)> body) override {
    std::atomic<bool> exhausted = false;
    threads_.Run(count, [&](int index) {
      try {
        body(index);
      } catch (const std::bad_alloc&) {
        exhausted = true;
      }
    });
    return exhausted ? absl::ResourceExhaustedError("out of memory") : absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<FixedPointSum>> MakeFixedPointSum(int64_t count,
                                                                   FlatRange summed) override {
    return cpu::MakeFixedPointSum(count, summed, threads_.count(), lent_for_sums_);
  }

  bool ComputesInHostMemory() const override { return true; }

  void OfferPushMemory(std::byte* memory, bool fixed_point) override {
    if (fixed_point) {
      lent_for_sums_ = memory;
    } else if (size() == 1) {
      lent_for_gradient_ = memory;
    }
  }

  absl::Status AllocateParameters(int64_t count, FlatRange summed) override {
    count_ = count;
    summed_ = summed;
    ASSIGN_OR_RETURN(weights_, Allocate(count * sizeof(float)));
    if (summed.size() == 0) return absl::OkStatus();
    // The gradients are one allocation, so that more than the machine has is refused now.
    absl::StatusOr<DeviceMemory> gradients =
        BorrowOrAllocate(lent_for_gradient_, size() * gradient_bytes());
    if (!gradients.ok() && size() > 1) {
      return absl::ResourceExhaustedError(
          absl::StrCat(gradients.status().message(),
                       "; train.deterministic keeps a gradient for each thread, so use fewer"));
    }
    ASSIGN_OR_RETURN(gradients_, std::move(gradients));
    return absl::OkStatus();
  }

  // Every micro-batch streams the weights and their gradient through the cache, so a large model
  // wants large ones, while a small model is fastest when its activations stay in the cache.
  size_t PreferredWorkspaceBytes() const override {
    return std::clamp(3 * count_ * sizeof(float), size_t{24} << 20, size_t{1536} << 20);
  }

  const float* weights(int /*index*/) override { return host_weights().data(); }
  float* gradient(int index) override {
    return reinterpret_cast<float*>(gradients_.get() + index * gradient_bytes());
  }

  absl::Span<float> host_weights() override {
    return {reinterpret_cast<float*>(weights_.get()), count_};
  }
  absl::Span<const float> host_gradient() override {
    return {gradient(0), gradients_ == nullptr ? 0 : count_};
  }

  // A single device works in the host's buffers, so the host's flow is its own.
  void Begin(Flow& host, FlatRange /*changed*/) override {
    flow_ = size() == 1 ? &host : nullptr;
    if (flow_ == nullptr) host.AwaitWeights({0, static_cast<int64_t>(count_)});
  }
  Flow* flow(int /*index*/) override { return flow_; }

  absl::Status FinishSum() override {
    float* const sum = gradient(0) + summed_.begin;
    for (int index = 1; index < size(); ++index) {
      std::transform(sum, sum + summed_.size(), gradient(index) + summed_.begin, sum, std::plus());
    }
    return absl::OkStatus();
  }

 private:
  // Whole pages: a library may choose its kernel by alignment, so all gradients get the same.
  size_t gradient_bytes() const { return (count_ * sizeof(float) + 4095) / 4096 * 4096; }

  Threads threads_;
  std::deque<CpuDevice> devices_;
  std::byte* lent_for_gradient_ = nullptr;
  std::byte* lent_for_sums_ = nullptr;
  DeviceMemory weights_;
  DeviceMemory gradients_;
  size_t count_ = 0;
  FlatRange summed_;
  Flow* flow_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> MakeDevice(int threads) { return std::make_unique<CpuDevice>(threads); }

std::unique_ptr<DeviceGroup> MakeDeviceGroup(int threads) {
  return std::make_unique<CpuDeviceGroup>(threads, /*devices=*/1, /*threads_each=*/threads);
}

std::unique_ptr<DeviceGroup> MakeDeterministicDeviceGroup(int threads, int64_t max_devices) {
  const int devices = static_cast<int>(std::clamp<int64_t>(max_devices, 1, threads));
  return std::make_unique<CpuDeviceGroup>(threads, devices, /*threads_each=*/1);
}

}  // namespace shoal::cpu
