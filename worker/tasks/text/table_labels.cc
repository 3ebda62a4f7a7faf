#include "worker/tasks/text/table_labels.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "common/config/task_spec.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"
#include "worker/io/labels/census.h"
#include "worker/io/labels/label_list.h"
#include "worker/io/labels/spelling.h"
#include "worker/io/table/columns.h"
#include "worker/io/table/numbers.h"
#include "worker/tasks/base/holdout.h"
#include "worker/tasks/text/label_checks.h"

namespace shoal::text {
namespace {

// What transformers calls a regression's one output.
constexpr std::string_view kValueName = "LABEL_0";

// Flag columns are multi-label data with a column of 0 and 1 for each class.

// The label columns' names as the config spells them, which a file's header may not.
std::vector<std::string> ColumnNames(const Config& config, const LabeledTable& file) {
  std::vector<std::string> names = config.data.label;
  for (int index = 0; index < std::ssize(names); ++index) {
    if (file.columns.header && ColumnNumber(names[index]) && !file.Label(0, index).empty()) {
      names[index] = file.Label(0, index);
    }
  }
  return names;
}

bool AreNumbers(const std::vector<std::string>& names) {
  return std::ranges::all_of(names,
                             [](const std::string& name) { return WholeNumber(name).has_value(); });
}

absl::StatusOr<std::vector<int32_t>> ClassOfEachColumn(const Config& config,
                                                       const LabeledTable& file,
                                                       const Classes& classes) {
  const std::vector<std::string> names = ColumnNames(config, file);
  std::vector<int32_t> found;
  for (const std::string& name : names) {
    if (const std::optional<int32_t> index = classes.FindName(name)) found.push_back(*index);
  }
  if (std::ssize(names) == classes.size()) {
    if (std::set(found.begin(), found.end()).size() == names.size()) return found;
    if (found.empty() && (Classes::AreListed(config) || classes.unnamed() || AreNumbers(names) ||
                          AreNumbers(classes.names()))) {
      return AllRows(classes.size());
    }
  }
  return InputError(config.Place("data.label"), "the columns ", Listed(names), " of ",
                    Printable(file.table.path()),
                    " are not one for each of the classes: ", Listed(classes.names()));
}

std::optional<bool> ParseFlag(std::string_view cell) {
  const std::optional<int64_t> number = WholeNumber(cell);
  const auto is = [cell](std::string_view word) { return absl::EqualsIgnoreCase(cell, word); };
  if (number == 1 || is("true") || is("yes")) return true;
  if (number == 0 || is("false") || is("no")) return false;
  return std::nullopt;
}

// The classes in training: `data.labels`; else the columns' names, in the model's order if it has
// just these.
absl::StatusOr<Classes> ClassesOfFlagColumns(const Config& config, const LabeledTable& file,
                                             const std::vector<std::string>& model_names) {
  const std::vector<std::string> names = ColumnNames(config, file);
  SeenLabels labels;
  for (const std::string& name : names) labels.emplace(name, config.Place("data.label"));
  const bool model_has_them =
      std::set(names.begin(), names.end()) == std::set(model_names.begin(), model_names.end());
  return Classes::Choose(config, labels, model_has_them ? model_names : names);
}

// A column stands for the class of its name. Where none has a class's name and either side is only
// numbered, or `data.labels` names them, they stand for the classes in order.
absl::Status AddFlags(const Config& config, const LabeledTable& file, const Classes& classes,
                      RowLabels& labels) {
  ASSIGN_OR_RETURN(const std::vector<int32_t> class_of, ClassOfEachColumn(config, file, classes));
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    std::vector<int32_t> list;
    for (int index = 0; index < classes.size(); ++index) {
      const std::optional<bool> flag = ParseFlag(file.Label(row, index));
      if (!flag) {
        return InputError(file.table.Place(row), "column ", Quoted(config.data.label[index]),
                          " must be 0 or 1, not ", Quoted(file.Label(row, index)),
                          ", because data.label names several columns");
      }
      if (*flag) list.push_back(class_of[index]);
    }
    labels.AddList(std::move(list));
  }
  return absl::OkStatus();
}

// Says which of the file's class names stand for `classes` by their place alone, if any do.
std::string DescribeRenaming(const LabeledTable& file, const Classes& classes) {
  std::vector<std::string> renamed;
  for (const std::string& name : file.class_names) {
    const std::optional<int32_t> index = classes.Find(Trimmed(name));
    if (index && index != classes.FindName(Trimmed(name))) {
      renamed.push_back(absl::StrCat(name, " as ", classes.names()[*index]));
    }
  }
  return renamed.empty() ? "" : ", with its classes read by number: " + Listed(renamed);
}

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
  const auto named = std::ranges::find_if(
      train, [](const LabeledTable& file) { return !file.class_names.empty(); });
  const std::vector<std::string> data_names =
      named == train.end() ? std::vector<std::string>() : named->class_names;
  if (!Classes::AreListed(*config_) && data_names.empty()) {
    RETURN_IF_ERROR(CheckUnlistedLabels(*config_, train, seen));
  }
  ASSIGN_OR_RETURN(classes_, Classes::Choose(*config_, seen, model_names, data_names));
  census.AddNotes(*classes_, notes_);
  return absl::OkStatus();
}

std::vector<std::string> TableLabels::LabelsIn(const LabeledTable& file, int64_t row) const {
  if (config_->task->label != LabelKind::kList) return {std::string(file.Label(row))};
  return SplitLabelList(file.Label(row), config_->data.label_separator);
}

absl::Status TableLabels::AddClasses(LabeledTable& file, RowLabels& labels,
                                     SeenLabels& seen) const {
  if (config_->task->label == LabelKind::kClass) {
    RETURN_IF_ERROR(CheckForTotals(file, DecimalMark::kPoint));
  }
  const Classes classes = classes_->ForFile(file.class_names);
  file.format += DescribeRenaming(file, classes);
  // [0, 1] lists two classes, unless every row has two such values.
  const bool may_be_flags = file.class_names.empty();
  bool all_are_flags = may_be_flags && file.samples() > 1;
  for (int64_t row = file.first_row(); all_are_flags && row < file.table.rows(); ++row) {
    all_are_flags = AreFlags(LabelsIn(file, row));
  }
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    const std::vector<std::string> names = LabelsIn(file, row);
    if (all_are_flags || (may_be_flags && names.size() > 2 && AreFlags(names))) {
      return InputError(
          file.table.Place(row), Quoted(file.Label(row)), " has a 0 or 1 for each ",
          "class; list the row's classes instead, or give each class a column in data.label");
    }
    std::vector<int32_t> indices;
    indices.reserve(names.size());
    for (const std::string& name : names) {
      const std::optional<int32_t> index = classes.Find(name);
      if (!index) return classes.Unknown(name, file.table.Place(row));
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
