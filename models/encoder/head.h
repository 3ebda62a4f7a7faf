#ifndef MODELS_ENCODER_HEAD_H_
#define MODELS_ENCODER_HEAD_H_

#include "models/arena.h"
#include "models/batch.h"
#include "models/device.h"
#include "models/encoder/packed_text.h"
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

}  // namespace shoal::encoder

#endif  // MODELS_ENCODER_HEAD_H_
