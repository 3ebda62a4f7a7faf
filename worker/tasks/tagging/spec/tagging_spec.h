// The task token_classification: a tag for each word of a sentence.
#ifndef WORKER_TASKS_TAGGING_SPEC_TAGGING_SPEC_H_
#define WORKER_TASKS_TAGGING_SPEC_TAGGING_SPEC_H_

#include "common/config/task_spec.h"

namespace shoal::tagging {

const TaskSpec& Spec();

extern const TaskLoader kLoader;

}  // namespace shoal::tagging

#endif  // WORKER_TASKS_TAGGING_SPEC_TAGGING_SPEC_H_
