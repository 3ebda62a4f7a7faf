#ifndef WORKER_TASKS_ANSWERING_WINDOWS_H_
#define WORKER_TASKS_ANSWERING_WINDOWS_H_

#include <algorithm>
#include <cstdint>

#include "worker/tasks/answering/spec/answering_spec.h"

namespace shoal::answering {

// How a question and a context become samples, "[CLS] question [SEP] window [SEP]". They are those
// of transformers' tokenizers wherever these accept the stride.
class Windows {
 public:
  static constexpr int kSpecialTokens = 3;
  static constexpr int kMinLength = kSpecialTokens + 2;

  // `max_length` is at least kMinLength.
  Windows(const Settings& settings, int64_t max_length, int64_t question_tokens,
          int64_t context_tokens)
      : question_tokens_(std::min(question_tokens, settings.max_question_length)),
        context_tokens_(context_tokens) {
    const int64_t capacity = max_length - kSpecialTokens;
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
  int64_t first_position() const { return question_tokens_ + 2; }

  // A window is the context's tokens from Begin up to End.
  int64_t Begin(int64_t window) const { return window * step_; }
  int64_t End(int64_t window) const { return std::min(Begin(window) + room_, context_tokens_); }

  int64_t SampleTokens(int64_t window) const {
    return kSpecialTokens + question_tokens_ + End(window) - Begin(window);
  }

 private:
  int64_t question_tokens_;
  int64_t context_tokens_;
  int64_t room_;
  int64_t step_ = 1;
  int64_t count_ = 1;
};

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_WINDOWS_H_
