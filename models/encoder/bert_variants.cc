#include "models/encoder/bert_variants.h"

namespace shoal::encoder {
namespace {

constexpr LayerNames kBertLayer = {
    .stack = "encoder.layer.",
    .query_key_value = {"attention.self.query", "attention.self.key", "attention.self.value"},
    .attention_output = "attention.output.dense",
    .attention_norm = "attention.output.LayerNorm",
    .expansion = "intermediate.dense",
    .contraction = "output.dense",
    .output_norm = "output.LayerNorm"};

constexpr VariantTraits kBertTraits = {
    .base = "bert.",
    .layer = kBertLayer,
    .pooled = {.pooler = "bert.pooler.dense", .classifier = "classifier"},
    .masked_lm = {.prefix = "cls.predictions.",
                  .dense = "transform.dense",
                  .norm = "transform.LayerNorm",
                  .decoder_bias = "bias"}};

constexpr VariantTraits kRobertaTraits = {.base = "roberta.",
                                          .layer = kBertLayer,
                                          .pooled = {.pooler = "classifier.dense",
                                                     .classifier = "classifier.out_proj",
                                                     .drops_input = true},
                                          .masked_lm = {.prefix = "lm_head.",
                                                        .dense = "dense",
                                                        .norm = "layer_norm",
                                                        .decoder_bias = "bias",
                                                        .activation = Activation::kGelu},
                                          .positions_follow_pad = true};

constexpr VariantTraits kDistilBertTraits = {
    .base = "distilbert.",
    .layer = {.stack = "transformer.layer.",
              .query_key_value = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
              .attention_output = "attention.out_lin",
              .attention_norm = "sa_layer_norm",
              .expansion = "ffn.lin1",
              .contraction = "ffn.lin2",
              .output_norm = "output_layer_norm"},
    .pooled = {.pooler = "pre_classifier",
               .classifier = "classifier",
               .activation = Activation::kRelu},
    .masked_lm = {.prefix = "vocab_",
                  .dense = "transform",
                  .norm = "layer_norm",
                  .decoder_bias = "projector.bias"},
    .drops_attention_output = false,
    .tags_with_classifier_dropout = false};

}  // namespace

const VariantTraits& TraitsOf(BertVariant variant) {
  switch (variant) {
    case BertVariant::kRoberta:
      return kRobertaTraits;
    case BertVariant::kDistilBert:
      return kDistilBertTraits;
    case BertVariant::kBert:
      break;
  }
  return kBertTraits;
}

}  // namespace shoal::encoder
