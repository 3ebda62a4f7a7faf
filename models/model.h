#ifndef MODELS_MODEL_H_
#define MODELS_MODEL_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "common/tensors/flat_range.h"
#include "common/tensors/parameters.h"
#include "models/batch.h"
#include "models/device.h"
#include "models/flow.h"
#include "models/outputs.h"

namespace shoal {

// How a pass keeps its activations.
struct Storage {
  Dtype dtype = Dtype::kFp32;
  // Keeps less, and computes the rest again in the backward pass, to the same bits. A model with
  // little to gain may ignore it.
  bool recompute = false;
};

// Where one micro-batch runs. The pointers are the device's.
struct Pass {
  Device* device;
  const float* weights;  // The flat parameter space.
  float* gradient;       // The flat gradient. Null evaluates: no dropout and no backward pass.
  std::byte* workspace;  // Model::WorkspaceBytes, from Device::Allocate.
  uint64_t seed = 0;
  int64_t step = 0;
  float second_loss_weight = 1;  // Weights Outputs::second_losses in the gradient.
  Flow* flow = nullptr;          // Null if all weights are in place and nobody waits.
  Storage storage;
  const void* rounded_weights = nullptr;  // `weights` in storage.dtype, unless that is fp32.
  float loss_scale = 1;                   // Multiplies the gradient, but not the losses.
  float label_smoothing = 0;              // Applies to a classifier's loss in training.
  float share_of_step = 1;                // The batch's weight in the running statistics.
  const float* class_weights = nullptr;   // See LossGradient. Null in evaluation.

  bool trains() const { return gradient != nullptr; }
};

// A tensor of which a pass reads, and adds a gradient to, only the rows that Batch::token_ids name.
struct LookupTable {
  FlatRange range;
  int64_t row_size;
};

// A network with explicit forward and backward passes. It holds shapes only, never weights or
// activations, so one serves any number of devices and threads.
class Model {
 public:
  Model() = default;
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  virtual ~Model() = default;

  const ParameterList& parameters() const { return parameters_; }
  // Call before the first pass. Run then skips the work that only frozen tensors need.
  void Freeze(size_t tensor) { parameters_.Freeze(tensor); }

  // Fills the flat space with random weights that depend on `seed` alone.
  virtual void InitializeWeights(uint64_t seed, absl::Span<float> weights) const = 0;

  // The bytes that suffice for a pass over at most `samples` samples with at most `tokens` tokens
  // among them.
  virtual size_t WorkspaceBytes(int samples, int tokens, Storage storage) const = 0;

  // The further bytes that a GPU takes for fp32 copies where it has no 16-bit form of an operation.
  virtual size_t WidenedBytes(int /*samples*/, int /*tokens*/, Storage /*storage*/) const {
    return 0;
  }

  virtual std::optional<LookupTable> lookup_table() const { return std::nullopt; }

  // Twice the multiply-adds that a training pass really does in products, attention and
  // convolutions, not counting what it computes twice. 0 if unknown.
  virtual double TrainingFlops(const Batch& /*batch*/) const { return 0; }

  // Queues the forward pass over a batch that is not empty and, when training, adds the gradient
  // of the SUM of its losses to `pass.gradient`; where that is zero at a frozen tensor, it stays
  // zero. At a running statistic it adds the batch's own, times share_of_step and loss_scale.
  // Sizes the arrays of `outputs` that it has something for, which in training are only the
  // losses. They are filled once the device has been synchronised, and must be left alone till
  // then.
  virtual void Run(const Batch& batch, const Pass& pass, Outputs& outputs) const = 0;

 protected:
  ParameterList parameters_;
};

}  // namespace shoal

#endif  // MODELS_MODEL_H_
