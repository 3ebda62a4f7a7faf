#ifndef MODELS_ENCODER_BERT_H_
#define MODELS_ENCODER_BERT_H_

#include <memory>

#include "models/encoder/bert_config.h"  // IWYU pragma: export
#include "models/model.h"

namespace shoal {

// Each head has the tensors, initialisation and loss of a class of transformers: BERT's, which
// is named here, or its counterpart for another variant.
enum class BertHead {
  kClassification,  // BertForSequenceClassification.
  kMultiLabel,      // The same; a sample's loss is the mean over the classes.
  kRegression,      // The same, with one class.
  kTokens,          // BertForTokenClassification.
  kSpans,           // BertForQuestionAnswering; the softmax is over the sample's own tokens.
  kMaskedLm,        // BertForMaskedLM. The decoder is the word embeddings, which are listed once.
  kPretraining,     // BertForPreTraining: that, and next-sentence prediction. BERT alone has it.
};

// Only the first four heads read `classes`.
std::unique_ptr<Model> MakeBert(const BertConfig& config, BertHead head, int classes);

}  // namespace shoal

#endif  // MODELS_ENCODER_BERT_H_
