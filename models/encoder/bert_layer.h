#ifndef MODELS_ENCODER_BERT_LAYER_H_
#define MODELS_ENCODER_BERT_LAYER_H_

#include <cstdint>

#include "common/tensors/parameters.h"
#include "models/arena.h"
#include "models/encoder/bert_config.h"
#include "models/encoder/packed_text.h"
#include "models/layers.h"
#include "models/model.h"

namespace shoal::encoder {

// Dropout::site for each of BERT's uses of dropout. They are part of what a seed means.
enum BertDropoutSite : uint32_t {
  kEmbeddingSite = 0,
  kHeadSite = 1,
  // The sites of layer 0. Each later layer's are kSitesPerLayer further on.
  kProbabilitySite = 2,
  kAttentionOutputSite = 3,
  kFeedForwardOutputSite = 4,
  kSitesPerLayer = 3,
  kPoolerInputSite = 0xFFFF,  // This lies beyond the sites of any layer.
};

// One transformer layer: self-attention, then a feed-forward network, each followed by dropout, a
// residual sum and normalisation. Every token is attended to, but what follows attention is
// computed only for the rows that the caller wants.
class BertLayer {
 public:
  // What the forward pass leaves for the backward pass. The fields after `attention` have a row for
  // each wanted token.
  struct Activations {
    Activations(const BertConfig& config, int64_t tokens, Arena& arena);

    Values qkv;
    AttentionState attention;
    LayerNormState attention_norm;
    Values attended;
    Values expanded;
    Values activated;
    LayerNormState output_norm;
    Values output;
  };

  // Buffers that all layers share. The `wanted` buffers must be left alone between the two passes
  // of a layer that selects rows, so only one layer may.
  struct Scratch {
    Scratch(const BertConfig& config, int64_t tokens, int64_t wanted_rows, Arena& arena);

    Values wanted_input;
    Values wanted_context;
    Values d_narrow;  // [tokens, hidden_size]
    Values d_context;
    Values d_wide;  // Holds d_expanded, then d_qkv.
  };

  struct Call {
    const Pass& pass;
    const PackedText& text;
    TokenSelection wanted;
    ConstValues input;  // [tokens, hidden_size]
    Activations activations;
    const Scratch& scratch;
  };

  // Adds the tensors of layer `index` to `parameters`.
  BertLayer(const BertConfig& config, int index, ParameterList& parameters);

  // Sets call.activations.output.
  void Forward(const Call& call) const;

  // Whether a tensor of this layer or of one below it trains, so that Backward has work to do.
  bool needs_backward() const { return output_norm_.trains_here_or_before(); }

  // Overwrites `d_output` and, if a tensor below the layer trains, sets `d_input`. They must be the
  // same buffer if all rows are wanted, and apart otherwise. Releases the gradient from this
  // layer's on, so all later tensors must have theirs.
  void Backward(const Call& call, Values d_output, Values d_input) const;

  // As Model::TrainingFlops. `token_pairs` is the sum of the squares of the samples' lengths.
  double TrainingFlops(int tokens, int wanted_rows, double token_pairs) const;

 private:
  // The halves of Backward. The first turns `d_output` into the gradient of `attended`, or returns
  // false if nothing needs that.
  bool FeedForwardBackward(const Call& call, Values d_output) const;
  void AttentionBackward(const Call& call, Values d_attended, Values d_input) const;
  AttentionShape AttentionOf(const Call& call) const;
  Dropout DropoutAt(const Call& call, BertDropoutSite site) const;

  BertConfig config_;
  int index_;
  AffinePlace qkv_;
  AffinePlace attention_output_;
  AffinePlace attention_norm_;
  AffinePlace expansion_;
  AffinePlace contraction_;
  AffinePlace output_norm_;
};

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_BERT_LAYER_H_
