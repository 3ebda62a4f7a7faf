#ifndef WORKER_TASKS_ANSWERING_ENCODED_QUESTIONS_H_
#define WORKER_TASKS_ANSWERING_ENCODED_QUESTIONS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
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

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_ENCODED_QUESTIONS_H_
