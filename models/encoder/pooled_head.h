#ifndef MODELS_ENCODER_POOLED_HEAD_H_
#define MODELS_ENCODER_POOLED_HEAD_H_

#include <memory>

#include "common/tensors/parameters.h"
#include "models/encoder/bert_config.h"
#include "models/encoder/head.h"

namespace shoal::encoder {

enum class PooledLoss { kCrossEntropy, kBinaryCrossEntropy, kSquaredError, kNextSentence };

// A dense layer and tanh on each sample's [CLS] (the pooler), dropout, and a dense layer. For
// kNextSentence there is no dropout, and the losses are Outputs::second_losses. Adds its tensors to
// `parameters`.
std::unique_ptr<Head> MakePooledHead(const BertConfig& config, PooledLoss loss, int classes,
                                     ParameterList& parameters);

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_POOLED_HEAD_H_
