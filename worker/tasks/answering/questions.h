#ifndef WORKER_TASKS_ANSWERING_QUESTIONS_H_
#define WORKER_TASKS_ANSWERING_QUESTIONS_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "worker/io/spill/index_iterator.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/spill/spill_strings.h"
#include "worker/io/tokenizer/tokenizer.h"

namespace shoal::answering {

struct Question {
  std::string id;  // The id's JSON, for a prediction; may be empty.
  std::string text;
  int32_t context = 0;
  std::vector<std::string> answers;  // The right answers, if any are known.
  TextRange first_answer;            // A range of the context; empty without answers.
};

// Questions, which lie on disk if they are many. Reading one makes a copy.
class QuestionList {
 public:
  QuestionList() = default;
  QuestionList(std::initializer_list<Question> questions) {
    for (const Question& question : questions) push_back(question);
  }

  int64_t size() const { return std::ssize(entries_); }
  bool empty() const { return entries_.empty(); }
  IndexIterator<QuestionList> begin() const { return {this, 0}; }
  IndexIterator<QuestionList> end() const { return {this, size()}; }

  Question operator[](int64_t index) const;
  int32_t ContextOf(int64_t index) const { return entries_[index].context; }

  void push_back(const Question& question);

 private:
  struct Entry {
    int64_t id;  // The place of the id among the strings. The text follows it, then the answers.
    int32_t answers;
    int32_t context;
    TextRange first_answer;
  };

  SpillArray<Entry> entries_;
  SpillStrings strings_;
};

struct QuestionSet {
  SpillStrings contexts;  // No two contexts are equal.
  QuestionList questions;
  // Whether this is SQuAD 2.0, by a file's version or a question with no answer. Unset if a
  // prediction's input does not say.
  std::optional<bool> allows_no_answer;
};

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_QUESTIONS_H_
