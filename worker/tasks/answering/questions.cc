#include "worker/tasks/answering/questions.h"

namespace shoal::answering {

Question QuestionList::operator[](int64_t index) const {
  const Entry& entry = entries_[index];
  return {.id = std::string(strings_[entry.id]),
          .text = std::string(strings_[entry.id + 1]),
          .context = entry.context,
          .answers = strings_.Copy(entry.id + 2, entry.answers),
          .first_answer = entry.first_answer};
}

void QuestionList::push_back(const Question& question) {
  entries_.push_back({.id = strings_.size(),
                      .answers = static_cast<int32_t>(question.answers.size()),
                      .context = question.context,
                      .first_answer = question.first_answer});
  strings_.push_back(question.id);
  strings_.push_back(question.text);
  strings_.append(question.answers);
}

}  // namespace shoal::answering
