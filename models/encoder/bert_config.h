#ifndef MODELS_ENCODER_BERT_CONFIG_H_
#define MODELS_ENCODER_BERT_CONFIG_H_

#include "models/device.h"

namespace shoal {

// XLM-R is RoBERTa with another tokenizer. bert_variants.h says how the variants differ.
enum class BertVariant { kBert, kRoberta, kDistilBert };

// Fields are named as in BERT's config.json, and default to BERT-base.
struct BertConfig {
  int vocab_size = 30522;
  int hidden_size = 768;  // A multiple of num_attention_heads.
  int num_hidden_layers = 12;
  int num_attention_heads = 12;
  int intermediate_size = 3072;
  int max_position_embeddings = 512;
  int type_vocab_size = 2;  // With 0, the model has no embeddings of types.
  int pad_token_id = 0;     // The pad embedding starts at zero and gets no gradient; -1 for none.
  Activation hidden_act = Activation::kGelu;
  float hidden_dropout_prob = 0.1F;
  float attention_probs_dropout_prob = 0.1F;
  float classifier_dropout = 0.1F;
  float layer_norm_eps = 1e-12F;
  float initializer_range = 0.02F;
  BertVariant variant = BertVariant::kBert;

  // Only DistilBERT's config.json has these.
  float qa_dropout = 0;
  bool sinusoidal_pos_embds = false;  // Position embeddings start as sinusoids, and still train.
};

}  // namespace shoal

#endif  // MODELS_ENCODER_BERT_CONFIG_H_
