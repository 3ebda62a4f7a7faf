#ifndef WORKER_TASKS_ANSWERING_ENCODED_QUESTIONS_H_
#define WORKER_TASKS_ANSWERING_ENCODED_QUESTIONS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/engine/dataset.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/answering/questions.h"
#include "worker/tasks/answering/windows.h"

namespace shoal::answering {

struct EncodedQuestion {
  std::vector<int32_t> ids;  // The question's tokens that are kept.
  Windows windows;
  // The context's tokens that the first answer touches, up to the end; none if they are equal.
  int32_t answer_begin = 0;
  int32_t answer_end = 0;

  bool HoldsAnswer(int64_t window) const {
    return answer_begin < answer_end && windows.Begin(window) <= answer_begin &&
           answer_end <= windows.End(window);
  }
};

// Questions in tokens, for a data set and its scorer to share. Each window is a sample, but a
// context is stored once, however many questions and windows it has.
struct EncodedQuestions {
  // Bounds the outputs that one question needs at once.
  static constexpr int64_t kMaxWindows = 10'000;

  QuestionSet source;
  std::vector<TokensWithOffsets> contexts;  // Contexts and questions keep the source's order.
  std::vector<EncodedQuestion> questions;
  std::vector<int64_t> first_samples = {0};  // Each question's first sample, then the total.
  int32_t cls_id = 0;
  int32_t sep_id = 0;
};

// Adds lines to `notes` that begin with `title`, on what there is and what did not fit.
absl::StatusOr<std::shared_ptr<const EncodedQuestions>> EncodeQuestions(
    const Config& config, const Tokenizer& tokenizer, QuestionSet set, std::string_view title,
    std::vector<std::string>& notes);

// A sample for each window. The labels of one without the whole answer point at [CLS].
class AnsweringDataset final : public Dataset {
 public:
  explicit AnsweringDataset(std::shared_ptr<const EncodedQuestions> data)
      : data_(std::move(data)) {}

  int64_t size() const override { return data_->first_samples.back(); }
  int Tokens(int32_t sample, int64_t epoch) const override;
  void Fill(absl::Span<const int32_t> samples, int64_t epoch, Batch& batch) const override;
  uint64_t Fingerprint() const override;

 private:
  // A sample's question, and which of its windows it is.
  std::pair<int64_t, int64_t> Find(int32_t sample) const;

  std::shared_ptr<const EncodedQuestions> data_;
};

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_ENCODED_QUESTIONS_H_
