#ifndef WORKER_TASKS_ANSWERING_ANSWERING_SCORER_H_
#define WORKER_TASKS_ANSWERING_ANSWERING_SCORER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/types/span.h"
#include "worker/tasks/answering/encoded_questions.h"
#include "worker/tasks/base/scorer.h"

namespace shoal::answering {

// A row is a question. Its answer is the span of the context with the highest sum of start and end
// logit in any window; of equals, the first.
class AnsweringScorer final : public Scorer {
 public:
  struct Options {
    int64_t max_answer_length = 30;
    // If set, there is no answer when the lowest sum of [CLS] in any window exceeds the best span's
    // by more than this.
    std::optional<double> no_answer_threshold;
  };

  AnsweringScorer(std::shared_ptr<const EncodedQuestions> data, const Options& options)
      : data_(std::move(data)), options_(options) {}

  int64_t rows() const override { return std::ssize(data_->questions); }
  int64_t FirstSample(int64_t row) const override { return data_->first_samples[row]; }
  int64_t LogitRows(const Dataset& data, int32_t sample) const override {
    return data.Tokens(sample, 0);
  }
  Scores Score(int64_t begin, int64_t end, const Outputs& outputs) const override;
  std::string Predict(int64_t begin, int64_t end, const Outputs& outputs) const override;
  int64_t PredictionBytes() const override;
  uint64_t Fingerprint() const override;

 private:
  struct Answer;

  // Removes the row's logits from the front of `logits`.
  Answer Choose(int64_t row, absl::Span<const float>& logits) const;

  std::shared_ptr<const EncodedQuestions> data_;
  Options options_;
};

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_ANSWERING_SCORER_H_
