// What all tasks on BERT and its variants have in common.
#ifndef WORKER_TASKS_ENCODER_BERT_TASK_H_
#define WORKER_TASKS_ENCODER_BERT_TASK_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "models/encoder/bert.h"
#include "worker/tasks/base/task.h"
#include "worker/tasks/encoder/bert_source.h"

namespace shoal {

// Fetches the model's files, and returns Task::revision.
absl::StatusOr<std::string> FetchBert(const Config& config);

// Gives `task`, which has its data and the notes on that, its model, initial weights, revision and
// export files. `class_names` are the head's outputs, in order: one for a regression, and none for
// spans and pre-training. A job that does not train is refused unless the source has the whole
// head.
absl::Status AddBert(const Config& config, BertSource source, BertHead head,
                     const std::vector<std::string>& class_names, Task& task);

}  // namespace shoal

#endif  // WORKER_TASKS_ENCODER_BERT_TASK_H_
