#ifndef WORKER_TASKS_ANSWERING_QUESTIONS_H_
#define WORKER_TASKS_ANSWERING_QUESTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "worker/io/tokenizer/tokenizer.h"

namespace shoal::answering {

struct Question {
  std::string id;  // The id's JSON, for a prediction; may be empty.
  std::string text;
  int32_t context = 0;
  std::vector<std::string> answers;  // The right answers, if any are known.
  TextRange first_answer;            // A range of the context; empty without answers.
};

struct QuestionSet {
  std::vector<std::string> contexts;  // No two contexts are equal.
  std::vector<Question> questions;
  // Whether this is SQuAD 2.0, by a file's version or a question with no answer. Unset if a
  // prediction's input does not say.
  std::optional<bool> allows_no_answer;
};

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_QUESTIONS_H_
