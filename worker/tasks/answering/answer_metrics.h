// Exact match and F1, as SQuAD 2.0's evaluation script computes them, except that scripts without
// spaces count by character.
#ifndef WORKER_TASKS_ANSWERING_ANSWER_METRICS_H_
#define WORKER_TASKS_ANSWERING_ANSWER_METRICS_H_

#include <string>
#include <string_view>
#include <vector>

namespace shoal::answering {

// The words of an answer in lower case, without ASCII punctuation and English articles.
std::vector<std::string> AnswerWords(std::string_view answer);

struct AnswerMatch {
  double exact = 0;
  double f1 = 0;
};

// The best of each over those right `answers` that have words. If none has, only a prediction with
// no words is right. Where the right answer has a script without spaces, or `context` is written in
// one, each character of such a script is a word, and no punctuation counts.
AnswerMatch MatchAnswer(std::string_view predicted, const std::vector<std::string>& answers,
                        std::string_view context = "");

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_ANSWER_METRICS_H_
