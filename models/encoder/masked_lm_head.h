#ifndef MODELS_ENCODER_MASKED_LM_HEAD_H_
#define MODELS_ENCODER_MASKED_LM_HEAD_H_

#include <memory>

#include "common/tensors/parameters.h"
#include "models/encoder/bert_config.h"
#include "models/encoder/head.h"
#include "models/layers.h"

namespace shoal::encoder {

// On each target token: a dense layer, the activation and normalisation (the transform), then a
// product with the word embeddings and a bias (the decoder), with cross-entropy. Adds its tensors
// to `parameters`.
std::unique_ptr<Head> MakeMaskedLmHead(const BertConfig& config, const TensorPlace& word_embeddings,
                                       ParameterList& parameters);

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_MASKED_LM_HEAD_H_
