#include "worker/io/table/header.h"

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/config/task_spec.h"
#include "worker/io/files/fingerprint.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/table/columns.h"

namespace shoal {
namespace {

// Whether a cell is a number with either decimal mark, or a list of numbers.
bool IsNumeric(std::string_view cell) {
  return cell.find_first_of("0123456789[") != std::string_view::npos &&
         cell.find_first_not_of("0123456789+-eE.,;| []'\"") == std::string_view::npos;
}

bool CouldBeHeading(std::string_view cell) {
  return cell.size() <= 40 && std::ranges::count(cell, ' ') <= 2 && !IsNumeric(cell) &&
         !cell.ends_with('.') && cell.find_first_of(",!?") == std::string_view::npos;
}

bool IsOneOf(std::string_view cell, std::initializer_list<std::string_view> headings) {
  return std::ranges::any_of(
      headings, [cell](std::string_view heading) { return absl::EqualsIgnoreCase(cell, heading); });
}

bool IsUsualLabelHeading(std::string_view cell) {
  return IsOneOf(cell, {"label", "labels", "gold_label", "class", "category", "target", "sentiment",
                        "intent", "topic", "tags"});
}

// Whether a cell is a word, and not what stands where a number is missing or mistyped, such as n/a,
// #DIV/0! or "about 3".
bool CouldHeadNumbers(std::string_view cell) {
  return absl::ascii_isalpha(cell.front()) && !absl::ascii_isdigit(cell.back()) &&
         !IsOneOf(cell, {"nan", "na", "n/a", "null", "none", "inf", "infinity", "unknown"});
}

bool IsUsualTextHeading(std::string_view cell) {
  return IsOneOf(cell, {"text", "texts", "sentence", "sentence1", "review", "comment", "content",
                        "comment_text", "tweet", "message", "input", "question", "premise"});
}

// pandas numbers the columns of a frame that has no names.
bool IsNumbering(const std::vector<std::string>& row) {
  const int first = row.front().empty() ? 1 : 0;
  for (int column = first; column < std::ssize(row); ++column) {
    if (ColumnNumber(row[column]) != column - first) return false;
  }
  return std::ssize(row) - first > 1;
}

absl::Status Unclear(const Table& table, std::string_view reason) {
  return InputError(table.Place(0), "cannot tell whether this row is a header: ", reason,
                    "; set data.header to true or false");
}

bool IsOneWord(std::string_view cell) {
  return !cell.empty() && CouldBeHeading(cell) &&
         std::ranges::all_of(cell, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

// The column of the texts, given that the config has no names.
int TextColumn(const Config& config) {
  if (!config.data.text.empty()) return ColumnNumber(config.data.text.front()).value_or(0);
  return config.purpose != Purpose::kPredict && config.data.label.front() == "0" ? 1 : 0;
}

// Whether a row below the first has a cell in `column` for which `test` holds.
template <typename Test>
bool AnyBelow(const Table& table, int column, const Test& test) {
  for (int64_t row = 1; row < table.rows(); ++row) {
    if (test(Trimmed(table.Cell(row, column)))) return true;
  }
  return false;
}

// Whether the first text is one word, or short and with a word such as "review", unlike all others.
bool FirstTextStandsOut(const Table& table, const Config& config) {
  const auto is_like_heading = [](std::string_view cell) {
    if (!CouldBeHeading(cell)) return false;
    const std::vector<std::string_view> words = absl::StrSplit(cell, absl::ByAnyChar(" _-"));
    return IsOneWord(cell) || std::ranges::any_of(words, IsUsualTextHeading);
  };
  const int column = TextColumn(config);
  const std::string_view first = Trimmed(table.Cell(0, column));
  if (IsOneWord(first)) return !AnyBelow(table, column, IsOneWord);
  return is_like_heading(first) && !AnyBelow(table, column, is_like_heading);
}

// What a column has below the first row, apart from blank cells and whatever the case.
struct LabelsBelow {
  int64_t repeats_of_first = 0;
  int64_t distinct = 0;
  bool are_numeric = true;
};

LabelsBelow SurveyLabels(const Table& table, int column) {
  const std::string first = absl::AsciiStrToLower(Trimmed(table.Cell(0, column)));
  LabelsBelow below;
  SpillArray<uint64_t> hashes;
  for (int64_t row = 1; row < table.rows(); ++row) {
    const std::string label = absl::AsciiStrToLower(Trimmed(table.Cell(row, column)));
    if (label.empty()) continue;
    if (label == first) ++below.repeats_of_first;
    below.are_numeric &= IsNumeric(label);
    hashes.push_back(FingerprintOf(label));
  }
  SortDistinct(hashes);
  below.distinct = std::ssize(hashes);
  return below;
}

absl::StatusOr<bool> GuessFromLabels(const Table& table, int column, const Config& config) {
  const std::string_view first = Trimmed(table.Cell(0, column));
  const std::string_view text = Trimmed(table.Cell(0, TextColumn(config)));
  if (IsUsualTextHeading(text) && IsNumeric(first) &&
      !AnyBelow(table, column, [first](std::string_view cell) { return cell == first; })) {
    return Unclear(table, absl::StrCat("its text is ", Quoted(text)));
  }
  if (first.empty() || IsNumeric(first)) return false;
  if (std::ranges::count(config.data.labels, first) > 0) return false;
  const bool lists = config.task->label == LabelKind::kList && config.data.label.size() == 1;
  if (lists && (first.starts_with('[') || absl::StrContains(first, config.data.label_separator))) {
    return false;
  }
  const LabelsBelow below = SurveyLabels(table, column);
  if (below.repeats_of_first > 0) {
    return IsUsualLabelHeading(first) && below.repeats_of_first == 1 && CouldBeHeading(text);
  }
  if (IsUsualLabelHeading(first)) return true;
  if (below.distinct == 0) return false;
  const bool numeric = below.are_numeric;
  if (numeric && CouldHeadNumbers(first) &&
      std::ranges::all_of(table.TrimmedRow(0), CouldBeHeading)) {
    return true;
  }
  // A label seen once is nothing special where the others are rare too.
  if (!numeric && table.rows() < 5 * below.distinct && !IsUsualTextHeading(text) &&
      !FirstTextStandsOut(table, config)) {
    return false;
  }
  return Unclear(table, "no other has label " + Quoted(first));
}

// A prediction's input may or may not have labels.
absl::StatusOr<bool> GuessFromTexts(const Table& table, const Config& config) {
  const std::vector<std::string> row = table.TrimmedRow(0);
  const auto is_label = [&](const std::string& cell) {
    return !ColumnNumber(cell) && SameHeading(cell, config.data.label.front());
  };
  if (IsUsualTextHeading(Trimmed(table.Cell(0, TextColumn(config))))) return true;
  for (int column = 0; column < table.columns(); ++column) {
    const std::string& cell = row[column];
    // Words such as "question" are also the names of classes.
    if ((!IsUsualTextHeading(cell) && !is_label(cell)) ||
        AnyBelow(table, column, [&cell](std::string_view other) { return other == cell; })) {
      continue;
    }
    if (is_label(cell) || std::ranges::all_of(row, CouldBeHeading)) return true;
    return Unclear(table, absl::StrCat("it has ", Quoted(cell)));
  }
  if (table.rows() == 1 || !std::ranges::all_of(row, CouldBeHeading)) return false;
  if (const std::optional<int> label = ColumnNumber(config.data.label.front());
      label && *label < table.columns() && table.columns() > 1) {
    const absl::StatusOr<bool> by_labels = GuessFromLabels(table, *label, config);
    if (by_labels.value_or(false)) return true;
  }
  if (!FirstTextStandsOut(table, config)) return false;
  return Unclear(table, absl::StrCat("no other text is like a heading, as ",
                                     Quoted(Trimmed(table.Cell(0, TextColumn(config)))), " is"));
}

}  // namespace

absl::StatusOr<bool> HasHeader(const Table& table, const Config& config) {
  if (config.data.header) return *config.data.header;
  if (!NamesInHeader(config).empty() || IsNumbering(table.TrimmedRow(0))) return true;
  if (config.purpose == Purpose::kPredict) return GuessFromTexts(table, config);
  return GuessFromLabels(table, ColumnNumber(config.data.label.front()).value_or(0), config);
}

}  // namespace shoal
