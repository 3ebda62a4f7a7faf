#include "worker/tasks/text/table_labels.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/task_spec.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/census.h"
#include "worker/io/labels/label_list.h"
#include "worker/io/table/numbers.h"
#include "worker/tasks/text/flag_columns.h"
#include "worker/tasks/text/label_checks.h"

namespace shoal::text {
namespace {

// What transformers calls a regression's one output.
constexpr std::string_view kValueName = "LABEL_0";

}  // namespace

absl::StatusOr<TableLabels> TableLabels::Create(const Config& config,
                                                const std::vector<LabeledTable>& train,
                                                const std::vector<std::string>& model_names) {
  TableLabels labels(config);
  if (config.task->label == LabelKind::kValue) {
    if (!Classes::AreListed(config)) return labels;
    return InputError(config.Place("data.labels"), "names classes, and task regression has none");
  }
  if (config.purpose != Purpose::kTrain) {
    ASSIGN_OR_RETURN(labels.classes_, Classes::Choose(config, {}, model_names));
  } else if (config.data.label.size() > 1) {
    ASSIGN_OR_RETURN(labels.classes_, ClassesOfFlagColumns(config, train.front(), model_names));
  } else {
    RETURN_IF_ERROR(labels.ChooseFromCells(train, model_names));
  }
  labels.notes_.insert(labels.notes_.begin(), labels.classes_->Note());
  return labels;
}

std::vector<std::string> TableLabels::OutputNames() const {
  return classes_ ? classes_->names() : std::vector{std::string(kValueName)};
}

absl::StatusOr<RowLabels> TableLabels::Read(std::vector<LabeledTable>& files) const {
  RowLabels labels(config_->task->label, classes_ ? classes_->size() : 1);
  SeenLabels seen;
  for (LabeledTable& file : files) {
    if (config_->purpose == Purpose::kPredict) {
      for (int64_t sample = 0; sample < file.samples(); ++sample) labels.AddUnlabeled();
    } else if (!classes_) {
      RETURN_IF_ERROR(AddValues(file, labels));
    } else if (file.columns.label.size() > 1) {
      RETURN_IF_ERROR(AddFlags(*config_, file, *classes_, labels));
    } else {
      RETURN_IF_ERROR(AddClasses(file, labels, seen));
    }
  }
  if (classes_) RETURN_IF_ERROR(classes_->CheckSpellings(seen));
  return labels;
}

absl::Status TableLabels::ChooseFromCells(const std::vector<LabeledTable>& train,
                                          const std::vector<std::string>& model_names) {
  LabelCensus census;
  for (const LabeledTable& file : train) {
    for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
      for (const std::string& label : LabelsIn(file, row)) {
        census.Add(label, [&] { return file.table.Place(row); });
      }
    }
  }
  const SeenLabels seen = census.Labels();
  if (!Classes::AreListed(*config_)) RETURN_IF_ERROR(CheckUnlistedLabels(*config_, train, seen));
  ASSIGN_OR_RETURN(classes_, Classes::Choose(*config_, seen, model_names));
  census.AddNotes(*classes_, notes_);
  return absl::OkStatus();
}

std::vector<std::string> TableLabels::LabelsIn(const LabeledTable& file, int64_t row) const {
  if (config_->task->label != LabelKind::kList) return {std::string(file.Label(row))};
  return SplitLabelList(file.Label(row), config_->data.label_separator);
}

absl::Status TableLabels::AddClasses(const LabeledTable& file, RowLabels& labels,
                                     SeenLabels& seen) const {
  if (config_->task->label == LabelKind::kClass) {
    RETURN_IF_ERROR(CheckForTotals(file, DecimalMark::kPoint));
  }
  // [0, 1] lists two classes, unless every row has two such values.
  bool all_are_flags = file.samples() > 1;
  for (int64_t row = file.first_row(); all_are_flags && row < file.table.rows(); ++row) {
    all_are_flags = AreFlags(LabelsIn(file, row));
  }
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    const std::vector<std::string> names = LabelsIn(file, row);
    if (all_are_flags || (names.size() > 2 && AreFlags(names))) {
      return InputError(
          file.table.Place(row), Quoted(file.Label(row)), " has a 0 or 1 for each ",
          "class; list the row's classes instead, or give each class a column in data.label");
    }
    std::vector<int32_t> indices;
    indices.reserve(names.size());
    for (const std::string& name : names) {
      const std::optional<int32_t> index = classes_->Find(name);
      if (!index) return classes_->Unknown(name, file.table.Place(row));
      if (!seen.contains(name)) seen.emplace(name, file.table.Place(row));
      indices.push_back(*index);
    }
    if (config_->task->label == LabelKind::kList) {
      labels.AddList(std::move(indices));
    } else {
      labels.AddClass(indices.front());
    }
  }
  return absl::OkStatus();
}

absl::Status TableLabels::AddValues(LabeledTable& file, RowLabels& labels) const {
  ASSIGN_OR_RETURN(const NumberColumn column, ReadNumbers(file, config_->data.decimal));
  for (const float value : column.values) labels.AddValue(value);
  absl::StrAppend(&file.format, ", decimal ",
                  column.mark == DecimalMark::kPoint ? "point" : "comma",
                  config_->data.decimal == column.mark ? "" : " (guessed)");
  return absl::OkStatus();
}

}  // namespace shoal::text
