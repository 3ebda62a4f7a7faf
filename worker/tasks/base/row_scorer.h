#ifndef WORKER_TASKS_BASE_ROW_SCORER_H_
#define WORKER_TASKS_BASE_ROW_SCORER_H_

#include <memory>
#include <string>
#include <vector>

#include "worker/io/labels/row_labels.h"
#include "worker/io/spill/spill_strings.h"
#include "worker/tasks/base/scorer.h"

namespace shoal {

struct ScoredRows {
  RowLabels labels;
  std::vector<std::string> class_names;  // A name for each of the model's outputs.
  SpillStrings ids;                      // The JSON of each row's id, or none at all.
  double threshold = 0.5;                // A list has the classes whose probability is above this.
  bool counts_top5 = false;              // Whether the scores include top5_accuracy.
};

// The scorer of the tasks in which a row is one sample with one target. A number that is not finite
// is predicted as null, and so is the class that it would decide.
std::unique_ptr<Scorer> MakeRowScorer(ScoredRows rows);

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_ROW_SCORER_H_
