// The table of all that tells BERT's variants apart, beside their sizes.
#ifndef MODELS_ENCODER_BERT_VARIANTS_H_
#define MODELS_ENCODER_BERT_VARIANTS_H_

#include <array>
#include <optional>
#include <string_view>

#include "models/device.h"
#include "models/encoder/bert_config.h"

namespace shoal::encoder {

// The names of a layer's parts, which follow the layer's number.
struct LayerNames {
  std::string_view stack;  // What stands between the base and the layer's number.
  std::array<std::string_view, 3> query_key_value;
  std::string_view attention_output;
  std::string_view attention_norm;
  std::string_view expansion;
  std::string_view contraction;
  std::string_view output_norm;
};

// The head that reads each sample's first token.
struct PooledHeadTraits {
  std::string_view pooler;
  std::string_view classifier;
  Activation activation = Activation::kTanh;
  bool drops_input = false;  // Dropout comes before the pooler as well as after it.
};

struct MaskedLmTraits {
  std::string_view prefix;  // All of the head's names begin with this, and the next follow it.
  std::string_view dense;
  std::string_view norm;
  std::string_view decoder_bias;
  std::optional<Activation> activation;  // If this is unset, the head has the layers' activation.
};

// Names and behaviour are those of the variant's classes in transformers.
struct VariantTraits {
  std::string_view base;  // The names of the embeddings and the layers begin with this.
  LayerNames layer;
  PooledHeadTraits pooled;
  MaskedLmTraits masked_lm;
  // The pad token has the position pad_token_id, whose embedding gets no gradient, and the other
  // tokens of a sample count on from there.
  bool positions_follow_pad = false;
  bool drops_attention_output = true;
  bool tags_with_classifier_dropout = true;  // Otherwise tagging has hidden_dropout_prob.
};

const VariantTraits& TraitsOf(BertVariant variant);

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_BERT_VARIANTS_H_
