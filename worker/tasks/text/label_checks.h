// Refusals of labels that would otherwise become classes without anyone's intent.
#ifndef WORKER_TASKS_TEXT_LABEL_CHECKS_H_
#define WORKER_TASKS_TEXT_LABEL_CHECKS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/config/config.h"
#include "worker/io/labels/classes.h"
#include "worker/io/table/labeled_table.h"

namespace shoal::text {

// Checks the `labels` of the training `files`, which are to become the classes because
// `data.labels` lists none.
absl::Status CheckUnlistedLabels(const Config& config, const std::vector<LabeledTable>& files,
                                 const SeenLabels& labels);

// Whether `list` is like [0, 1, 0], which has a flag for each class and does not list classes.
bool AreFlags(const std::vector<std::string>& list);

}  // namespace shoal::text

#endif  // WORKER_TASKS_TEXT_LABEL_CHECKS_H_
