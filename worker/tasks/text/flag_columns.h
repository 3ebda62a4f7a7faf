// Multi-label data with a column of 0 and 1 for each class.
#ifndef WORKER_TASKS_TEXT_FLAG_COLUMNS_H_
#define WORKER_TASKS_TEXT_FLAG_COLUMNS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/labels/classes.h"
#include "worker/io/labels/row_labels.h"
#include "worker/io/table/labeled_table.h"

namespace shoal::text {

// The classes in training: `data.labels`; else the columns' names, in the model's order if it has
// just these.
absl::StatusOr<Classes> ClassesOfFlagColumns(const Config& config, const LabeledTable& file,
                                             const std::vector<std::string>& model_names);

// A column stands for the class of its name. Where none has a class's name and either side is only
// numbered, or `data.labels` names them, they stand for the classes in order.
absl::Status AddFlags(const Config& config, const LabeledTable& file, const Classes& classes,
                      RowLabels& labels);

}  // namespace shoal::text

#endif  // WORKER_TASKS_TEXT_FLAG_COLUMNS_H_
