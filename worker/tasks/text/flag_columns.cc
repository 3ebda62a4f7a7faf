#include "worker/tasks/text/flag_columns.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/spelling.h"
#include "worker/io/table/columns.h"
#include "worker/tasks/base/holdout.h"

namespace shoal::text {
namespace {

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

}  // namespace

absl::StatusOr<Classes> ClassesOfFlagColumns(const Config& config, const LabeledTable& file,
                                             const std::vector<std::string>& model_names) {
  const std::vector<std::string> names = ColumnNames(config, file);
  SeenLabels labels;
  for (const std::string& name : names) labels.emplace(name, config.Place("data.label"));
  const bool model_has_them =
      std::set(names.begin(), names.end()) == std::set(model_names.begin(), model_names.end());
  return Classes::Choose(config, labels, model_has_them ? model_names : names);
}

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

}  // namespace shoal::text
