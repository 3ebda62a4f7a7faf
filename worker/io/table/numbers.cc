#include "worker/io/table/numbers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"

namespace shoal {
namespace {

std::string_view Describe(DecimalMark mark) {
  return mark == DecimalMark::kPoint ? "a decimal point" : "a decimal comma";
}

// Turns "1 234 567" into "1234567". Returns nothing unless the groups are thousands.
std::optional<std::string> Ungrouped(std::string_view whole, char other_mark) {
  const size_t first = whole.find_first_not_of("0123456789");
  if (first == std::string_view::npos) return std::string(whole);
  const char separator = whole[first];
  if (separator != other_mark && separator != ' ' && separator != '\'') return std::nullopt;
  const std::vector<std::string_view> groups = absl::StrSplit(whole, separator);
  if (first == 0 || first > 3 || whole.front() == '0' ||
      std::any_of(groups.begin() + 1, groups.end(),
                  [](std::string_view group) { return group.size() != 3; })) {
    return std::nullopt;
  }
  return absl::StrJoin(groups, "");
}

// The first sample that is no number with `mark`.
std::optional<int64_t> FirstMisfit(const LabeledTable& file, DecimalMark mark) {
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    if (!ParseNumber(file.Label(row), mark)) return row;
  }
  return std::nullopt;
}

// Every label is a number under either mark, so all that have one look like 1.250 or 1,250.
absl::StatusOr<DecimalMark> ChooseBetweenFittingMarks(const LabeledTable& file,
                                                      std::optional<DecimalMark> given) {
  std::optional<int64_t> first_point;
  std::optional<int64_t> first_comma;
  bool has_unmarked = false;
  bool has_final_zero = false;
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    const std::string_view label = file.Label(row);
    const size_t mark = label.find_first_of(".,");
    if (mark == std::string_view::npos) {
      has_unmarked = true;
      continue;
    }
    const bool is_point = label[mark] == '.';
    // A number with an exponent has no thousands.
    if (label.find_first_of("eE") != std::string_view::npos) {
      return is_point ? DecimalMark::kPoint : DecimalMark::kComma;
    }
    std::optional<int64_t>& first = is_point ? first_point : first_comma;
    if (!first) first = row;
    has_final_zero |= label.ends_with('0');
  }
  if (!first_comma && (!first_point || file.is_typed)) return DecimalMark::kPoint;
  if (given) return *given;
  // Semicolons go with decimal commas, and a format that writes 1.250 for 1.25 writes 980.000.
  if (!(file.has_semicolons ? first_point : first_comma) && !(has_unmarked && has_final_zero)) {
    return file.has_semicolons ? DecimalMark::kComma : DecimalMark::kPoint;
  }
  const int64_t row = first_comma.value_or(first_point.value_or(0));
  return InputError(file.table.Place(row), "cannot tell whether the ",
                    first_comma ? "comma" : "point", " in ", Quoted(file.Label(row)),
                    " marks decimals or thousands; set data.decimal to comma or point");
}

absl::StatusOr<DecimalMark> GuessMark(const LabeledTable& file, std::optional<DecimalMark> given) {
  const std::optional<int64_t> not_point = FirstMisfit(file, DecimalMark::kPoint);
  const std::optional<int64_t> not_comma = FirstMisfit(file, DecimalMark::kComma);
  if (not_point && not_comma) {
    const int64_t row = std::max(*not_point, *not_comma);
    const int64_t earlier = std::min(*not_point, *not_comma);
    const DecimalMark mark = row == *not_point ? DecimalMark::kComma : DecimalMark::kPoint;
    if (!ParseNumber(file.Label(row), mark)) {
      return InputError(file.table.Place(row), "label ", Quoted(file.Label(row)),
                        " is not a finite number, which task regression needs in data.label");
    }
    return InputError(file.table.Place(row), "label ", Quoted(file.Label(row)), " has ",
                      Describe(mark), ", unlike ", Quoted(file.Label(earlier)), " at ",
                      Printable(file.table.Place(earlier)), "; use one of the two");
  }
  if (not_point || not_comma) return not_point ? DecimalMark::kComma : DecimalMark::kPoint;
  return ChooseBetweenFittingMarks(file, given);
}

}  // namespace

bool NamesATotal(std::string_view cell) {
  cell = absl::StripSuffix(cell, ":");
  return SameHeading(cell, "total") || SameHeading(cell, "totals") || SameHeading(cell, "sum") ||
         SameHeading(cell, "grand total");
}

std::optional<double> ParseNumber(std::string_view text, DecimalMark mark) {
  const std::string plain =
      absl::StrReplaceAll(text, {{"\u00A0", " "}, {"\u202F", " "}, {"’", "'"}, {"\u2212", "-"}});
  std::string_view rest = plain;
  std::string number;
  if (rest.starts_with('-') || rest.starts_with('+')) {
    number = rest.front();
    rest.remove_prefix(1);
  }
  const bool point = mark == DecimalMark::kPoint;
  const size_t end = std::min(rest.find_first_of(point ? ".eE" : ",eE"), rest.size());
  const std::optional<std::string> whole = Ungrouped(rest.substr(0, end), point ? ',' : '.');
  rest.remove_prefix(end);
  if (!whole || rest.find('.', 1) != std::string_view::npos) return std::nullopt;
  absl::StrAppend(&number, *whole, absl::StrReplaceAll(rest, {{point ? "." : ",", "."}}));
  double value;
  if (!absl::SimpleAtod(number, &value) ||
      !(std::abs(value) <= std::numeric_limits<float>::max())) {
    return std::nullopt;
  }
  return value;
}

absl::StatusOr<NumberColumn> ReadNumbers(const LabeledTable& file,
                                         std::optional<DecimalMark> given) {
  NumberColumn column;
  // A typed file's own numbers have points, whatever the job's other files have.
  if (given && !file.is_typed) {
    column.mark = *given;
  } else {
    ASSIGN_OR_RETURN(column.mark, GuessMark(file, given));
  }
  for (int64_t row = file.first_row(); row < file.table.rows(); ++row) {
    const std::optional<double> value = ParseNumber(file.Label(row), column.mark);
    if (!value) {
      return InputError(file.table.Place(row), "label ", Quoted(file.Label(row)),
                        " is not a finite number with ", Describe(column.mark),
                        ", which data.decimal asks for");
    }
    column.values.push_back(static_cast<float>(*value));
  }
  RETURN_IF_ERROR(CheckForTotals(file, column.mark));
  return column;
}

absl::Status CheckForTotals(const LabeledTable& file, DecimalMark mark) {
  const int64_t last = file.table.rows() - 1;
  if (!Trimmed(file.table.Cell(last, file.columns.text.front())).empty() &&
      std::ranges::none_of(file.table.TrimmedRow(last), NamesATotal)) {
    return absl::OkStatus();
  }
  double sum = 0;
  int64_t terms = 0;
  for (int64_t row = file.first_row(); row < last; ++row) {
    const double value = ParseNumber(file.Label(row), mark).value_or(NAN);
    sum += value;
    if (value != 0) ++terms;
  }
  const double total = ParseNumber(file.Label(last), mark).value_or(NAN);
  const bool is_total = terms > 1 && std::abs(total - sum) < 1e-3 * std::abs(sum);
  if (!is_total) return absl::OkStatus();
  return InputError(file.table.Place(last), "this row is the total of the others; remove it");
}

}  // namespace shoal
