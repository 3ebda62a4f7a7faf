#ifndef MODELS_ENCODER_TOKEN_HEAD_H_
#define MODELS_ENCODER_TOKEN_HEAD_H_

#include <memory>

#include "common/tensors/parameters.h"
#include "models/encoder/bert_config.h"
#include "models/encoder/head.h"

namespace shoal::encoder {

// Dropout and a dense layer on each target token, with cross-entropy. Adds its tensors to
// `parameters`.
std::unique_ptr<Head> MakeTokenHead(const BertConfig& config, int classes,
                                    ParameterList& parameters);

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_TOKEN_HEAD_H_
