#ifndef WORKER_TASKS_TAGGING_TAGGING_SCORER_H_
#define WORKER_TASKS_TAGGING_TAGGING_SCORER_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "worker/tasks/base/scorer.h"
#include "worker/tasks/tagging/encoded_sentences.h"
#include "worker/tasks/tagging/entities.h"

namespace shoal::tagging {

// A row is a sentence, so an entity may span two samples. Each word gets the first of the tags with
// the highest logit.
class TaggingScorer final : public Scorer {
 public:
  TaggingScorer(std::shared_ptr<const EncodedSentences> data, const std::vector<std::string>& tags);

  int64_t rows() const override { return data_->source.size(); }
  int64_t FirstSample(int64_t row) const override { return data_->first_samples[row]; }
  Scores Score(int64_t begin, int64_t end, const Outputs& outputs) const override;
  std::string Predict(int64_t begin, int64_t end, const Outputs& outputs) const override;
  int64_t PredictionBytes() const override;
  uint64_t Fingerprint() const override;

 private:
  // A label for each word of `row`, from `outputs` that start with row `begin`.
  std::vector<int32_t> Choose(int64_t row, int64_t begin, const Outputs& outputs) const;

  std::shared_ptr<const EncodedSentences> data_;
  std::vector<std::string> tags_;
  std::vector<std::string> json_tags_;
  EntityReader entities_;
};

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_TAGGING_SCORER_H_
