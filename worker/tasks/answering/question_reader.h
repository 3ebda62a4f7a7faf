#ifndef WORKER_TASKS_ANSWERING_QUESTION_READER_H_
#define WORKER_TASKS_ANSWERING_QUESTION_READER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/files/data_files.h"
#include "worker/tasks/answering/questions.h"

namespace shoal::answering {

// The limit on the size of a question, and of a context.
inline constexpr int64_t kMaxPassageBytes = 4 << 20;

// Reads SQuAD's JSON, or rows of JSON, Parquet or Arrow with a question, a context and answers: at
// least one question. A prediction's answers are not looked at.
absl::StatusOr<QuestionSet> ReadQuestions(const Config& config, DataKey key,
                                          std::vector<std::string>& notes);

struct QuestionSplit {
  QuestionSet train;
  QuestionSet eval;
};

// Holds out `data.eval_fraction` of the contexts, with all their questions, so that no held-out
// answer was read in training. With only one context, it holds out questions.
absl::StatusOr<QuestionSplit> HoldOutQuestions(const Config& config, const QuestionSet& all);

}  // namespace shoal::answering

#endif  // WORKER_TASKS_ANSWERING_QUESTION_READER_H_
