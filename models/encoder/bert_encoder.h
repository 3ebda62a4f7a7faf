#ifndef MODELS_ENCODER_BERT_ENCODER_H_
#define MODELS_ENCODER_BERT_ENCODER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "common/tensors/parameters.h"
#include "models/arena.h"
#include "models/batch.h"
#include "models/encoder/bert_config.h"
#include "models/encoder/bert_layer.h"
#include "models/encoder/packed_text.h"
#include "models/layers.h"
#include "models/model.h"

namespace shoal::encoder {

// BERT's embeddings and layers, on which a task puts its head.
class BertEncoder {
 public:
  // One pass's share of the workspace.
  struct Buffers {
    int64_t rows;     // Every matrix has rows enough for all tokens, and for the wanted ones.
    int idle_layers;  // The number of lowest layers that the backward pass does not reach.
    LayerNormState embedding_norm;
    Values embedded;
    Values d_hidden;
    BertLayer::Scratch scratch;
    size_t layer_bytes;
    std::byte* layers;  // Slots for BertLayer::Activations, `layer_bytes` apart.
    // Null unless activations are recomputed. All layers then share one slot, but for their
    // outputs, which lie here.
    Values outputs;
  };

  struct Call {
    const Pass& pass;
    const Batch& batch;
    const PackedText& text;  // Loaded from `batch`.
    TokenSelection wanted;   // The tokens whose final state the head reads.
    const Buffers& buffers;
  };

  // Adds the encoder's tensors to `parameters`.
  BertEncoder(const BertConfig& config, ParameterList& parameters);

  // Initialises all of `parameters` as transformers does: a head's tensors follow the same rules.
  void InitializeWeights(const ParameterList& parameters, uint64_t seed,
                         absl::Span<float> weights) const;

  const TensorPlace& word_embeddings() const { return word_embeddings_; }
  // What PackedText's constructor asks for.
  std::optional<int32_t> pad_position() const;

  Buffers LayOut(TextSize size, WantedTokens wanted, bool recompute, Arena& arena) const;

  // Returns [wanted rows, hidden_size].
  ConstValues Forward(const Call& call) const;

  // Overwrites `d_output`, the gradient of what Forward returned, and goes down as far as the
  // lowest tensor that trains. If none does, `d_output` is not read. The tensors after the
  // encoder's must have their gradient, which is released along with the layers'.
  void Backward(const Call& call, Values d_output) const;

  // As Model::TrainingFlops, if Forward returns `wanted_rows` rows.
  double TrainingFlops(const Batch& batch, int wanted_rows) const;

 private:
  void SumEmbeddings(const Call& call, Values sum) const;
  void EmbeddingsForward(const Call& call) const;
  void EmbeddingsBackward(const Call& call, Values gradient) const;
  BertLayer::Activations ActivationsOf(const Call& call, int layer) const;
  BertLayer::Call LayerCall(const Call& call, int layer) const;

  BertConfig config_;
  TensorPlace word_embeddings_;
  TensorPlace position_embeddings_;
  std::optional<TensorPlace> type_embeddings_;
  AffinePlace embedding_norm_;
  std::vector<BertLayer> layers_;
};

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_BERT_ENCODER_H_
