#include "worker/tasks/text/label_checks.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <string_view>

#include "absl/strings/match.h"
#include "common/base/status_macros.h"
#include "common/config/task_spec.h"
#include "worker/io/files/input_error.h"
#include "worker/io/labels/label_list.h"
#include "worker/io/labels/spelling.h"
#include "worker/io/table/numbers.h"

namespace shoal::text {
namespace {

constexpr std::string_view kElseList = ", else list the classes in data.labels";

// What pandas, databases and spreadsheets write where they have no value.
bool MarksMissingValue(std::string_view label) {
  constexpr std::array kMarks = {"nan",   "<na>",    "null",    "\\N",    "#N/A",
                                 "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!"};
  return std::ranges::any_of(
      kMarks, [label](const char* mark) { return absl::EqualsIgnoreCase(label, mark); });
}

// Whether `label` is like "food (fresh", which a split at a comma leaves. ":(" is not.
bool LeavesBracketOpen(std::string_view label) {
  const size_t open = label.find_last_of("([{");
  return open != std::string_view::npos && open + 1 < label.size() &&
         label.find_first_of(")]}", open) == std::string_view::npos;
}

// Lists with another separator would each become a class.
absl::Status CheckSeparator(const SeenLabels& labels, bool some_cell_was_split) {
  for (const auto& [label, place] : labels) {
    if (LeavesBracketOpen(label)) {
      return InputError(place, "label ", Quoted(label), " leaves a bracket open; if the cell was ",
                        "split at the wrong place, set data.label_separator", kElseList);
    }
    for (const char* separator : {",", ";", "|"}) {
      const std::vector<std::string> parts = SplitLabelList(label, separator);
      if (parts.size() > 1 && std::ranges::any_of(parts, [&labels](const std::string& part) {
            return labels.contains(part);
          })) {
        return InputError(place, "label ", Quoted(label), " looks like a list; if so, set ",
                          "data.label_separator: \"", separator, "\"", kElseList);
      }
    }
    // Many names have these within them, so they need more evidence.
    if (some_cell_was_split) continue;
    for (const char* separator : {" ", "/", "+", "\n"}) {
      const std::vector<std::string> parts = SplitLabelList(label, separator);
      if (parts.size() > 1 && std::ranges::all_of(parts, [&labels](const std::string& part) {
            return labels.contains(part);
          })) {
        return InputError(place, "label ", Quoted(label), " looks like a list; if so, set ",
                          "data.label_separator: ", Quoted(separator), kElseList);
      }
    }
  }
  return absl::OkStatus();
}

bool HasLists(const LabeledTable& file, std::string_view separator) {
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    const std::string_view cell = file.Label(row);
    if (cell.starts_with('[') || absl::StrContains(cell, separator)) return true;
  }
  return false;
}

bool HasLabelOfItsOwn(const LabeledTable& file, int64_t row) {
  for (int64_t other = file.first_row(); other < file.table.rows(); ++other) {
    if (other != row && file.Label(other) == file.Label(row)) return false;
  }
  return true;
}

// Whether `cell` is like what a second row of headings has: "(text)", "[unit]", "-" or "---".
bool CouldDescribeColumn(std::string_view cell) {
  return cell.find_first_not_of("-=: ") == std::string_view::npos ||
         (cell.starts_with('(') && cell.ends_with(')')) ||
         (cell.starts_with('[') && cell.ends_with(']'));
}

absl::Status CheckFirstAndLastRows(const LabeledTable& file) {
  if (file.is_typed || file.samples() < 2) return absl::OkStatus();
  const int64_t first = file.first_row();
  if (std::ranges::all_of(file.table.TrimmedRow(first), CouldDescribeColumn) &&
      HasLabelOfItsOwn(file, first)) {
    return InputError(file.table.Place(first), "this row seems to describe the columns; if so, ",
                      "remove it", kElseList);
  }
  const int64_t last = file.table.rows() - 1;
  const std::string_view text = Trimmed(file.table.Cell(last, file.columns.text.front()));
  if ((NamesATotal(text) ||
       (text.empty() && std::ranges::any_of(file.table.TrimmedRow(last), NamesATotal))) &&
      (file.Label(last).empty() || HasLabelOfItsOwn(file, last))) {
    return InputError(file.table.Place(last), "this row is the total of the others, it seems; if ",
                      "so, remove it", kElseList);
  }
  return absl::OkStatus();
}

// Labels repeat and texts do not.
absl::Status CheckColumnsAreNotSwapped(const LabeledTable& file) {
  constexpr int64_t kFewestRows = 6;
  constexpr int64_t kMostRows = 200;
  const int64_t rows = std::min(file.samples(), kMostRows);
  std::set<std::string_view> texts;
  std::set<std::string_view> labels;
  bool labels_have_spaces = false;
  for (int64_t row = file.first_row(); row < file.first_row() + rows; ++row) {
    texts.insert(file.table.Cell(row, file.columns.text.front()));
    labels.insert(file.Label(row));
    labels_have_spaces |= absl::StrContains(file.Label(row), ' ');
  }
  if (rows < kFewestRows || file.columns.text.size() > 1 || !labels_have_spaces ||
      10 * std::ssize(labels) < 9 * rows || std::ssize(texts) >= 3 * rows / 4) {
    return absl::OkStatus();
  }
  return InputError(file.table.Place(file.first_row()), "the texts repeat and the labels, such as ",
                    Quoted(file.Label(file.first_row())),
                    ", do not; if the columns are the other way round, swap data.text and ",
                    "data.label", kElseList);
}

}  // namespace

absl::Status CheckUnlistedLabels(const Config& config, const std::vector<LabeledTable>& files,
                                 const SeenLabels& labels) {
  for (const LabeledTable& file : files) {
    RETURN_IF_ERROR(CheckFirstAndLastRows(file));
    if (config.task->label == LabelKind::kClass) RETURN_IF_ERROR(CheckColumnsAreNotSwapped(file));
  }
  for (const auto& [label, place] : labels) {
    if (!MarksMissingValue(label)) continue;
    return InputError(place, "label ", Quoted(label), " marks a missing value, it seems; if so, ",
                      "correct the row", kElseList);
  }
  if (config.task->label != LabelKind::kList) return absl::OkStatus();
  return CheckSeparator(labels, std::ranges::any_of(files, [&config](const LabeledTable& file) {
                          return HasLists(file, config.data.label_separator);
                        }));
}

bool AreFlags(const std::vector<std::string>& list) {
  return list.size() > 1 && std::ranges::all_of(list, [](const std::string& label) {
           return WholeNumber(label) == 0 || WholeNumber(label) == 1 ||
                  absl::EqualsIgnoreCase(label, "true") || absl::EqualsIgnoreCase(label, "false");
         });
}

}  // namespace shoal::text
