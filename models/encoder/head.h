#ifndef MODELS_ENCODER_HEAD_H_
#define MODELS_ENCODER_HEAD_H_

#include <memory>

#include "common/tensors/parameters.h"
#include "models/arena.h"
#include "models/batch.h"
#include "models/device.h"
#include "models/encoder/bert_config.h"
#include "models/encoder/packed_text.h"
#include "models/layers.h"
#include "models/model.h"
#include "models/outputs.h"

namespace shoal::encoder {

// What BERT puts on the final states of some tokens: a few layers and a loss.
class Head {
 public:
  struct Call {
    const Pass& pass;
    const Batch& batch;
    const PackedText& text;
    TokenMatrix matrix;  // The wanted tokens, and the shape of `x` and `d_x`.
    ConstValues x;
    Values d_x;
    Outputs& outputs;
  };

  virtual ~Head() = default;

  virtual WantedTokens wanted() const = 0;

  // Takes from `arena` what Run would.
  virtual void Measure(TextSize size, Arena& arena) const = 0;

  // As Model::TrainingFlops, for this many wanted tokens.
  virtual double TrainingFlops(int rows) const = 0;

  // As Model::Run. In training it sets `d_x`, unless nothing before the head's tensors trains.
  virtual void Run(const Call& call, Arena& arena) const = 0;
};

// Each factory adds the head's tensors to `parameters`.

enum class PooledLoss { kCrossEntropy, kBinaryCrossEntropy, kSquaredError, kNextSentence };

// A dense layer and an activation on each sample's [CLS] (the pooler), dropout, and a dense layer.
// For kNextSentence there is no dropout, and the losses are Outputs::second_losses.
std::unique_ptr<Head> MakePooledHead(const BertConfig& config, PooledLoss loss, int classes,
                                     ParameterList& parameters);

// Dropout and a dense layer on each target token, with cross-entropy.
std::unique_ptr<Head> MakeTokenHead(const BertConfig& config, int classes,
                                    ParameterList& parameters);

// Any qa_dropout, and a dense layer that scores each token as the start and as the end of an
// answer.
std::unique_ptr<Head> MakeSpanHead(const BertConfig& config, ParameterList& parameters);

// On each target token: a dense layer, the activation and normalisation (the transform), then a
// product with the word embeddings and a bias (the decoder), with cross-entropy.
std::unique_ptr<Head> MakeMaskedLmHead(const BertConfig& config, const TensorPlace& word_embeddings,
                                       ParameterList& parameters);

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_HEAD_H_
