#ifndef WORKER_TASKS_TEXT_TABLE_LABELS_H_
#define WORKER_TASKS_TEXT_TABLE_LABELS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/labels/classes.h"
#include "worker/io/labels/row_labels.h"
#include "worker/io/table/labeled_table.h"

namespace shoal::text {

// Reads the label columns of tables as the job's task means them.
class TableLabels {
 public:
  // Chooses the classes, from `train` if the job trains. `config` must outlive the result.
  static absl::StatusOr<TableLabels> Create(const Config& config,
                                            const std::vector<LabeledTable>& train,
                                            const std::vector<std::string>& model_names);

  // One for each of the head's outputs.
  std::vector<std::string> OutputNames() const;

  // A regression has no classes.
  const std::optional<Classes>& classes() const { return classes_; }

  // Lines for start-up on the classes.
  const std::vector<std::string>& notes() const { return notes_; }

  // Reads the labels of all samples of `files`. What was guessed is added to each file's `format`.
  absl::StatusOr<RowLabels> Read(std::vector<LabeledTable>& files) const;

 private:
  explicit TableLabels(const Config& config) : config_(&config) {}

  absl::Status ChooseFromCells(const std::vector<LabeledTable>& train,
                               const std::vector<std::string>& model_names);
  std::vector<std::string> LabelsIn(const LabeledTable& file, int64_t row) const;
  absl::Status AddClasses(LabeledTable& file, RowLabels& labels, SeenLabels& seen) const;
  absl::Status AddValues(LabeledTable& file, RowLabels& labels) const;

  const Config* config_;
  std::optional<Classes> classes_;
  std::vector<std::string> notes_;
};

}  // namespace shoal::text

#endif  // WORKER_TASKS_TEXT_TABLE_LABELS_H_
