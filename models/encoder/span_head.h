#ifndef MODELS_ENCODER_SPAN_HEAD_H_
#define MODELS_ENCODER_SPAN_HEAD_H_

#include <memory>

#include "common/tensors/parameters.h"
#include "models/encoder/bert_config.h"
#include "models/encoder/head.h"

namespace shoal::encoder {

// A dense layer that scores each token as the start and as the end of an answer. Adds its tensors
// to `parameters`.
std::unique_ptr<Head> MakeSpanHead(const BertConfig& config, ParameterList& parameters);

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_SPAN_HEAD_H_
