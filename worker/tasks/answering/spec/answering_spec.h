// The task question_answering: the span of a context that answers a question.
#ifndef WORKER_TASKS_ANSWERING_SPEC_ANSWERING_SPEC_H_
#define WORKER_TASKS_ANSWERING_SPEC_ANSWERING_SPEC_H_

#include <cstdint>
#include <optional>

#include "common/config/task_spec.h"

namespace shoal::answering {

struct Settings {
  int64_t doc_stride = 128;  // How many tokens neighbouring windows share.
  int64_t max_question_length = 64;
  int64_t max_answer_length = 30;
  std::optional<bool> allow_no_answer;  // Unset: whether the data is SQuAD 2.0.
  double no_answer_threshold = 0;       // By how much "no answer" must beat the best span's score.
};

const TaskSpec& Spec();

extern const TaskLoader kLoader;

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_SPEC_ANSWERING_SPEC_H_
