#include "worker/tasks/pretraining/pretraining_scorer.h"

#include "absl/log/check.h"
#include "absl/log/log.h"

namespace shoal::pretraining {

Scores PretrainingScorer::Score(int64_t begin, int64_t end, const Outputs& outputs) const {
  Scores scores;
  Batch batch;
  size_t target = 0;
  for (int64_t row = begin; row < end; ++row) {
    dataset_.Fill({static_cast<int32_t>(row)}, 0, batch);
    for (const int32_t label : batch.labels) {
      scores.AddTerm("masked_lm_loss", outputs.losses.at(target));
      scores.AddTerm("accuracy", outputs.choices.at(target) == label ? 1 : 0);
      ++target;
    }
    if (batch.next_sentence.empty()) continue;
    const int64_t first = 2 * (row - begin);
    const int choice = outputs.logits.at(first + 1) > outputs.logits.at(first) ? 1 : 0;
    scores.AddTerm("next_sentence_accuracy", choice == batch.next_sentence.front() ? 1 : 0);
  }
  CHECK_EQ(target, outputs.losses.size());
  return scores;
}

std::string PretrainingScorer::Predict(int64_t /*begin*/, int64_t /*end*/,
                                       const Outputs& /*outputs*/) const {
  LOG(FATAL) << "pre-training has no predictions";
}

}  // namespace shoal::pretraining
