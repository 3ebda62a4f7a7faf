#ifndef WORKER_TASKS_ANSWERING_ENCODED_QUESTIONS_H_
#define WORKER_TASKS_ANSWERING_ENCODED_QUESTIONS_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/config/config.h"
#include "worker/engine/dataset.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/tokenizer/tokenizer.h"
#include "worker/tasks/answering/questions.h"
#include "worker/tasks/answering/spec/answering_spec.h"

namespace shoal::answering {

// How a question and a context become samples, "[CLS] question [SEP] window [SEP]". They are those
// of transformers' tokenizers wherever these accept the stride. Some tokenizers put two
// `separators` after the question.
class Windows {
 public:
  // The least `max_length`, which has room for one token of each text.
  static int MinLength(int separators) { return separators + 4; }

  Windows(const Settings& settings, int64_t max_length, int separators, int64_t question_tokens,
          int64_t context_tokens)
      : separators_(separators),
        question_tokens_(std::min(question_tokens, settings.max_question_length)),
        context_tokens_(context_tokens) {
    const int64_t capacity = max_length - 2 - separators;
    room_ = capacity - question_tokens_;
    if (context_tokens <= room_) return;
    int64_t overlap = settings.doc_stride;
    if (overlap >= room_) {
      question_tokens_ = std::min(question_tokens_, capacity / 2);
      room_ = capacity - question_tokens_;
      overlap = std::min(overlap, room_ / 2);
    }
    step_ = room_ - overlap;
    count_ += (std::max<int64_t>(context_tokens - room_, 0) + step_ - 1) / step_;
  }

  int64_t count() const { return count_; }
  // How many of the question's tokens are kept.
  int64_t question_tokens() const { return question_tokens_; }
  // How many tokens neighbours share, if there are several windows.
  int64_t overlap() const { return room_ - step_; }
  // The position of a window's first token in its sample.
  int64_t first_position() const { return 1 + question_tokens_ + separators_; }

  // A window is the context's tokens from Begin up to End.
  int64_t Begin(int64_t window) const { return window * step_; }
  int64_t End(int64_t window) const { return std::min(Begin(window) + room_, context_tokens_); }

  int64_t SampleTokens(int64_t window) const {
    return first_position() + End(window) - Begin(window) + 1;
  }

 private:
  int64_t separators_;
  int64_t question_tokens_;
  int64_t context_tokens_;
  int64_t room_;
  int64_t step_ = 1;
  int64_t count_ = 1;
};

struct EncodedQuestion {
  int64_t first_id;  // Where its tokens begin in EncodedQuestions::question_ids.
  Windows windows;
  // The context's tokens that hold the first answer, up to the end; none if they are equal.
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
  // Contexts and questions keep the source's order.
  SpillArray<int64_t> context_starts = {0};  // Each context's first token, then the total.
  SpillArray<int32_t> context_ids;
  SpillArray<TextRange> context_offsets;
  SpillArray<EncodedQuestion> questions;
  SpillArray<int32_t> question_ids;
  SpillArray<int64_t> first_samples = {0};  // Each question's first sample, then the total.
  int32_t cls_id = 0;
  int32_t sep_id = 0;
  int32_t separators = 1;    // How many separators follow the question.
  int32_t context_type = 1;  // The token type of a window.

  absl::Span<const int32_t> ContextIds(int64_t context) const {
    return context_ids.Slice(context_starts[context], context_starts[context + 1]);
  }
  absl::Span<const TextRange> ContextOffsets(int64_t context) const {
    return context_offsets.Slice(context_starts[context], context_starts[context + 1]);
  }
  // Returns the question's tokens that are kept.
  absl::Span<const int32_t> QuestionIds(const EncodedQuestion& question) const {
    return {question_ids.data() + question.first_id,
            static_cast<size_t>(question.windows.question_tokens())};
  }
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
