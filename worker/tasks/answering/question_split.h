#ifndef WORKER_TASKS_ANSWERING_QUESTION_SPLIT_H_
#define WORKER_TASKS_ANSWERING_QUESTION_SPLIT_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/tasks/answering/questions.h"

namespace shoal::answering {

struct QuestionSplit {
  QuestionSet train;
  QuestionSet eval;
};

// Holds out `data.eval_fraction` of the contexts, with all their questions, so that no held-out
// answer was read in training. With only one context, it holds out questions.
absl::StatusOr<QuestionSplit> HoldOutQuestions(const Config& config, QuestionSet all);

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_QUESTION_SPLIT_H_
