// The operations that models are written in. worker/backend/cpu and worker/backend/cuda implement
// them.
//
// Pointers are the device's own unless named `host`, and are aligned only to their dtype.
// Matrices are dense and row-major; images are [count, height, width, channels]; weights have
// PyTorch's layout. Every extent is at least 1. Buffers do not overlap unless a comment allows it.
// A backward operation ADDS to gradients of weights and SETS gradients of activations, unless its
// comment says otherwise. `d_x` is the gradient of `x`.
//
// The Values of one call all have the same dtype, unless a comment allows others. The CPU has
// only fp32. Whatever the dtype, arithmetic is in fp32 and each result is rounded once.
#ifndef MODELS_DEVICE_H_
#define MODELS_DEVICE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "models/dropout.h"
#include "models/image_shapes.h"
#include "models/pixel_scale.h"
#include "models/values.h"

namespace shoal {

// Device memory that frees itself. It must not outlive the device that allocated it.
using DeviceMemory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

template <typename Float>
struct WeightAndBias {
  Float* weight;
  Float* bias;
};
using Affine = WeightAndBias<const float>;
using AffineGradient = WeightAndBias<float>;  // A null gradient is not computed.

struct LinearLayer {
  ConstValues weight;  // [outputs, inputs], in the dtype of the layer's input.
  ConstValues bias;    // [outputs], in the dtype of the layer's output.
};

// Rows of a table of weights, by index.
struct Lookup {
  const float* table;
  const int32_t* indices;
};

// Where a loss writes its gradient, times `factor`. `d_logits` is null if no gradient is wanted.
struct LossGradient {
  // NOLINTBEGIN(google-explicit-constructor)
  LossGradient(float* floats) : d_logits(floats) {}
  LossGradient(Values values, float times, float smoothed = 0, const float* weights = nullptr)
      : d_logits(values), factor(times), smoothing(smoothed), class_weights(weights) {}
  // NOLINTEND(google-explicit-constructor)

  Values d_logits;
  float factor = 1;
  // Only CrossEntropy reads the next two, and applies them to the losses too.
  float smoothing = 0;  // The share of each label that is spread over all classes.
  // [classes] Multiplies each class's share of a label. Null means 1 for all.
  const float* class_weights = nullptr;
};

// A [rows, columns] matrix of which each row is one token of one sample.
struct TokenMatrix {
  int rows;
  int columns;
  const int32_t* samples;    // [rows] The index in the data set, for dropout.
  const int32_t* positions;  // [rows] Within the sample, from 0.
};

struct LinearShape {
  int rows;
  int inputs;
  int outputs;
};

enum class WriteMode { kSet, kAdd };

// kGelu is the exact erf form.
enum class Activation { kGelu, kGeluTanh, kRelu, kTanh };

// Losses between a logit x and a target y. Binary cross-entropy takes the logistic function of x as
// the probability that y is 1.
enum class ValueLoss { kBinaryCrossEntropy, kSquaredError };

// Self-attention within each of several sequences that are packed with no padding.
struct AttentionShape {
  int sequences;
  int tokens;      // The sum of the sequences' lengths.
  int max_length;  // The length of the longest sequence.
  int heads;
  int head_size;
  const int32_t* offsets;  // [sequences + 1] Each sequence's first token, then `tokens`.
  const int32_t* samples;  // [sequences] The index in the data set, for dropout.
};

// What attention's forward pass writes and its backward pass reads.
struct AttentionState {
  Values context;      // [tokens, heads, head_size]
  float* log_sum_exp;  // [tokens, heads] The backward pass recomputes the probabilities from it.
};

// What layer normalisation's forward pass writes and its backward pass reads.
struct LayerNormState {
  Values normalized;         // [rows, columns] Before weight and bias.
  float* inverse_deviation;  // [rows]
};

// A linear layer as wide as a vocabulary, and the cross-entropy of its logits.
struct Decoding {
  // Tensor cores are fastest on rows of whole 16-byte words.
  static constexpr int Padded(int outputs) { return (outputs + 7) / 8 * 8; }

  LinearShape shape;
  ConstValues x;
  LinearLayer layer;
  const int32_t* labels;
  Values logits;  // [rows, Padded(outputs)] Scratch space, left undefined.
  float* losses;
  // If `choices` is not null, the call evaluates: it sets them as ArgMax does, and ignores the
  // fields below.
  int32_t* choices = nullptr;
  float factor = 1;  // Multiplies the gradient.
  AffineGradient d_layer = {};
  Values d_x;  // May be null, or `x`.
};

// What a value is clamped to. A gradient passes only strictly between the ends.
struct Clamp {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool operator==(const Clamp&) const = default;
};
inline constexpr Clamp kRelu = {.low = 0};
inline constexpr Clamp kRelu6 = {.low = 0, .high = 6};

// One number for each channel.
template <typename Float>
struct MeanAndVariance {
  Float* mean;
  Float* variance;
};

// clamp((x - mean) / sqrt(variance + epsilon) * weight + bias + residual), in each channel.
struct BatchNorm {
  static constexpr float kEpsilon = 1e-5F;

  ImageShape shape;
  ConstValues x;
  MeanAndVariance<const float> statistics;
  bool statistics_are_of_x;  // If so, the gradient also flows through the statistics.
  Affine layer;
  Clamp clamp;
};

// Operations run in the order of their calls, but may return before they have run. The first
// failure is kept and returned by Synchronize. One thread uses a device at a time. Operations that
// are not pure virtual are built from the others, in fp32, for a device that does not fuse them.
class Device {
 public:
  virtual ~Device() = default;

  // A description for logs: "AMD EPYC, AVX2, 2 threads" or "NVIDIA H100 (cuda:0)".
  virtual std::string Description() const = 0;

  // Returns memory with undefined content, aligned to 256 bytes.
  virtual absl::StatusOr<DeviceMemory> Allocate(size_t bytes) = 0;
  // `host` may be reused as soon as this returns.
  virtual void CopyToDevice(const void* host, size_t bytes, void* destination) = 0;
  // `host` holds the bytes after the next Synchronize, and must live until then.
  virtual void CopyToHost(const void* source, size_t bytes, void* host) = 0;
  virtual void Zero(Values x, int64_t count) = 0;
  // Rounds to the nearest, between any two dtypes.
  virtual void Convert(int64_t count, ConstValues from, Values to) = 0;
  // Waits for everything called so far.
  virtual absl::Status Synchronize() = 0;

  // Open and close a profiler range. Call them through ProfileRange.
  virtual void BeginRange(const char* /*name*/) {}
  virtual void EndRange() {}

  // y[r] = (or +=) table[indices[r]], for `rows` rows of `columns`. The table may be fp32.
  virtual void GatherRows(int rows, int columns, ConstValues table, const int32_t* indices,
                          WriteMode mode, Values y) = 0;
  // y[r] = the sum of each lookup's table[indices[r]].
  virtual void SumRows(int rows, int columns, const std::array<Lookup, 3>& lookups, Values y);
  // table[indices[r]] += x[r]. Indices may repeat; rows are then added in a fixed order. The table
  // may be fp32.
  virtual void ScatterAddRows(int rows, int columns, ConstValues x, const int32_t* indices,
                              Values table) = 0;

  // x *= factor
  virtual void Scale(int64_t count, float factor, float* x) = 0;

  // y += x
  virtual void Add(int64_t count, ConstValues x, Values y) = 0;

  // y = x * weight^T + bias. `y` may be fp32.
  virtual void LinearForward(LinearShape shape, ConstValues x, LinearLayer layer, Values y) = 0;
  virtual void LinearBackwardInput(LinearShape shape, ConstValues d_y, ConstValues weight,
                                   WriteMode mode, Values d_x) = 0;
  // `x` is read only for the weight's gradient.
  virtual void LinearBackwardWeights(LinearShape shape, ConstValues x, ConstValues d_y,
                                     AffineGradient d_layer) = 0;

  // `y` may be `x`.
  virtual void ActivationForward(Activation activation, int64_t count, ConstValues x, Values y) = 0;
  // Turns `gradient` from d_y into d_x in place.
  virtual void ActivationBackward(Activation activation, int64_t count, ConstValues x,
                                  Values gradient) = 0;

  // A linear layer and the activation after it: `before` is what LinearForward gives.
  virtual void LinearActivationForward(LinearShape shape, ConstValues x, LinearLayer layer,
                                       Activation activation, Values before, Values after);
  // The backward pass through a linear layer and the activation that made its input out of
  // `before`. Unless it is null, `d_bias` is the gradient of a bias that went into `before`.
  virtual void LinearActivationBackward(LinearShape shape, ConstValues d_y, ConstValues weight,
                                        Activation activation, ConstValues before, Values d_before,
                                        float* d_bias);

  // y = x * Dropout::Factor, which is also its own backward pass. `y` may be `x`.
  virtual void ApplyDropout(TokenMatrix matrix, Dropout dropout, ConstValues x, Values y) = 0;

  // y = LayerNorm(dropout(x) + residual) over each row. `residual` may be null, and
  // `state.normalized` may be `x`.
  virtual void LayerNormForward(TokenMatrix matrix, ConstValues x, Dropout dropout,
                                ConstValues residual, Affine layer, float epsilon,
                                LayerNormState state, Values y) = 0;
  // Turns `gradient` from d_y into the gradient of the sum, which is d_residual, in place. Unless
  // `d_x` is null, sets it to that times Dropout::Factor. Unless it is null, `d_input_bias` is the
  // gradient of a bias that went into `x`, and needs `d_x`.
  virtual void LayerNormBackward(TokenMatrix matrix, Dropout dropout, const float* weight,
                                 LayerNormState state, Values gradient, Values d_x,
                                 AffineGradient d_layer, float* d_input_bias) = 0;

  // context = dropout(softmax(q * k^T / sqrt(head_size))) * v, for each sequence and head. `qkv` is
  // [tokens, 3, heads, head_size]: query, key, value.
  virtual void AttentionForward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                                AttentionState state) = 0;
  // Unless it is null, `d_bias` is the gradient of a bias that went into `qkv`.
  virtual void AttentionBackward(AttentionShape shape, ConstValues qkv, Dropout dropout,
                                 AttentionState state, ConstValues d_context, Values d_qkv,
                                 float* d_bias) = 0;

  virtual void ScalePixels(ImageShape shape, const uint8_t* bytes, const PixelScale& scale,
                           Values y) = 0;

  // The convolutions round the weight to the images' dtype. The bias may be null.
  virtual void ConvolutionForward(ConvolutionShape shape, ConstValues x, Affine layer,
                                  Values y) = 0;
  virtual void ConvolutionBackwardInput(ConvolutionShape shape, ConstValues d_y,
                                        const float* weight, WriteMode mode, Values d_x) = 0;
  virtual void ConvolutionBackwardWeights(ConvolutionShape shape, ConstValues x, ConstValues d_y,
                                          AffineGradient d_layer) = 0;

  // Sets `statistics` to each channel's mean and biased variance. Adds `share` times the mean and
  // the unbiased variance to `sums`, of which either may be null.
  virtual void BatchStatistics(ImageShape shape, ConstValues x, MeanAndVariance<float> statistics,
                               float share, MeanAndVariance<float> sums) = 0;
  // `residual` may be null.
  virtual void BatchNormForward(const BatchNorm& norm, ConstValues residual, Values y) = 0;
  // `gradient` is d_y. Give `y` if the forward pass had both a residual and a clamp: `gradient`
  // then turns into d_residual, which without a clamp it is already. `d_x` may be null or
  // `gradient`.
  virtual void BatchNormBackward(const BatchNorm& norm, ConstValues y, Values gradient, Values d_x,
                                 AffineGradient d_layer) = 0;

  // The gradient goes to the first largest element of a window, in row-major order.
  virtual void MaxPoolForward(PoolShape shape, ConstValues x, Values y) = 0;
  virtual void MaxPoolBackward(PoolShape shape, ConstValues x, ConstValues d_y, Values d_x) = 0;

  // Averages over each whole image: `y` is [count, channels].
  virtual void AveragePoolForward(ImageShape input, ConstValues x, Values y) = 0;
  virtual void AveragePoolBackward(ImageShape input, ConstValues d_y, Values d_x) = 0;

  // The next three set a loss for each row or sequence. An fp32 gradient may overwrite `logits`.

  // losses = -log softmax(logits)[label]. With smoothing or class weights, it is PyTorch's
  // cross_entropy before the reduction.
  virtual void CrossEntropy(int rows, int classes, const float* logits, const int32_t* labels,
                            float* losses, LossGradient gradient) = 0;
  // The mean of the cross-entropies of the two columns of `logits`, [tokens, 2], each over one
  // sequence's tokens. `offsets` is as in AttentionShape; `labels`, [sequences, 2], are positions
  // within the sequence.
  virtual void SpanCrossEntropy(int sequences, const int32_t* offsets, const float* logits,
                                const int32_t* labels, float* losses, LossGradient gradient) = 0;
  // The mean over the columns. `values` has the shape of `logits`.
  virtual void MeanValueLoss(ValueLoss loss, int rows, int columns, const float* logits,
                             const float* values, float* losses, LossGradient gradient) = 0;

  // choices = the first column that holds the row's largest value. NaN counts as minus infinity.
  virtual void ArgMax(int rows, int columns, const float* x, int32_t* choices) = 0;

  // Runs the forward and backward passes of a Decoding at once, so that the logits need not be
  // kept.
  virtual void Decode(const Decoding& call);
};

// Names, for a profiler, the operations that are called during its life. `name` is a literal.
class ProfileRange {
 public:
  ProfileRange(Device& device, const char* name) : device_(device) { device.BeginRange(name); }
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;
  ~ProfileRange() { device_.EndRange(); }

 private:
  Device& device_;
};

}  // namespace shoal

#endif  // MODELS_DEVICE_H_
