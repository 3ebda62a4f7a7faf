#ifndef MODELS_OUTPUTS_H_
#define MODELS_OUTPUTS_H_

#include <cstdint>
#include <vector>

namespace shoal {

// What a model gave for some samples, in host memory. Each array is in the order of the samples,
// and is empty where the model has nothing for it.
struct Outputs {
  std::vector<float> losses;         // [targets] See Batch.
  std::vector<float> second_losses;  // [samples] Next-sentence losses, unweighted.
  // [targets, classes], but [tokens, 2] for spans (start, end), and in pre-training [samples, 2] of
  // next-sentence prediction.
  std::vector<float> logits;
  std::vector<int32_t> choices;  // [targets] Masked LM's first token with the highest logit.
};

}  // namespace shoal

#endif  // MODELS_OUTPUTS_H_
