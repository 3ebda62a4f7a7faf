// The tasks on a table of texts, or of pairs of texts, with one label for each row.
#ifndef WORKER_TASKS_TEXT_SPEC_TEXT_SPEC_H_
#define WORKER_TASKS_TEXT_SPEC_TEXT_SPEC_H_

#include "common/config/task_spec.h"

namespace shoal::text {

struct Settings {
  double threshold = 0.5;  // multi_label predicts the labels whose probability is above this.
};

const TaskSpec& ClassificationSpec();
const TaskSpec& MultiLabelSpec();
const TaskSpec& RegressionSpec();

extern const TaskLoader kLoader;

}  // namespace shoal::text

#endif  // WORKER_TASKS_TEXT_SPEC_TEXT_SPEC_H_
