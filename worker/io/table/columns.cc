#include "worker/io/table/columns.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"
#include "worker/io/labels/spelling.h"

namespace shoal {
namespace {

constexpr size_t kMaxHeadingBytes = 1024;

bool Predicts(const Config& config) { return config.purpose == Purpose::kPredict; }

std::vector<std::string> NeededColumns(const Config& config) {
  std::vector<std::string> needed = config.data.text;
  if (!Predicts(config)) {
    needed.insert(needed.end(), config.data.label.begin(), config.data.label.end());
  } else if (!config.data.id.empty()) {
    needed.push_back(config.data.id);
  }
  return needed;
}

class ColumnFinder {
 public:
  ColumnFinder(const Table& table, FirstRow first_row, const Config& config)
      : table_(table), first_row_(first_row), config_(config), headings_(table.TrimmedRow(0)) {}

  absl::StatusOr<int> Find(const std::string& name, std::string_view key) const {
    for (const bool exact : {true, false}) {
      const auto matches = [&](const std::string& heading) {
        return first_row_ != FirstRow::kData &&
               (exact ? heading == name : SameHeading(heading, name));
      };
      const int64_t count = std::ranges::count_if(headings_, matches);
      if (count == 1) return std::ranges::find_if(headings_, matches) - headings_.begin();
      if (count > 1) {
        return InputError(table_.Place(0), "the header has ", count, " columns named ",
                          Quoted(name));
      }
    }
    const std::string place = config_.Place(key);
    if (first_row_ == FirstRow::kKeys) {
      return InputError(place, "there is no key ", Quoted(name), " in ", Contents());
    }
    if (const std::optional<int> number = ColumnNumber(name)) {
      if (*number < table_.columns()) return *number;
      return InputError(place, "there is no column ", *number, " in ", Printable(table_.path()),
                        ", whose columns are 0 to ", table_.columns() - 1);
    }
    if (first_row_ == FirstRow::kData) {
      return InputError(place, Quoted(name), " is a name, but data.header is false; give the ",
                        "column's number, from 0");
    }
    return InputError(place, "there is no column ", Quoted(name), " in ", Contents(),
                      first_row_ == FirstRow::kSchema
                          ? ""
                          : "; if that row is no header, give the columns' numbers, from 0");
  }

  absl::StatusOr<std::vector<int>> FindAll(const std::vector<std::string>& names,
                                           std::string_view key) const {
    std::vector<int> found(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
      ASSIGN_OR_RETURN(found[i], Find(names[i], key));
    }
    return found;
  }

  // Returns the columns with a heading that data.label and data.id do not name.
  std::vector<int> Others() const {
    if (table_.columns() == 1 && OneColumnWillDo(config_)) return {0};
    std::vector<bool> taken(table_.columns());
    std::vector<std::string> names = config_.data.label;
    if (!config_.data.id.empty()) names.push_back(config_.data.id);
    for (const std::string& name : names) {
      if (const absl::StatusOr<int> column = Find(name, ""); column.ok()) taken[*column] = true;
    }
    std::vector<int> others;
    for (int column = 0; column < table_.columns(); ++column) {
      if (taken[column]) continue;
      if (first_row_ == FirstRow::kData || !headings_[column].empty()) others.push_back(column);
    }
    return others;
  }

  std::string Contents() const {
    return absl::StrCat(Printable(table_.Place(0)), ", which has: ", Listed(headings_));
  }

 private:
  const Table& table_;
  FirstRow first_row_;
  const Config& config_;
  std::vector<std::string> headings_;
};

}  // namespace

absl::StatusOr<Columns> FindColumns(const Table& table, FirstRow first_row, const Config& config) {
  const DataConfig& data = config.data;
  const ColumnFinder finder(table, first_row, config);
  Columns columns = {.header = first_row != FirstRow::kData};
  ASSIGN_OR_RETURN(columns.text, finder.FindAll(data.text, "data.text"));
  if (!Predicts(config)) {
    ASSIGN_OR_RETURN(columns.label, finder.FindAll(data.label, "data.label"));
  } else if (!data.id.empty()) {
    ASSIGN_OR_RETURN(columns.id, finder.Find(data.id, "data.id"));
  }
  if (data.text.empty()) columns.text = finder.Others();
  if (columns.text.empty() || columns.text.size() > (data.text.empty() ? 1U : 2U)) {
    return InputError(config.Place("data.text"), "must name one or two of the columns of ",
                      finder.Contents());
  }
  for (const int label : columns.label) {
    if (std::ranges::count(columns.text, label) > 0) {
      return InputError(config.Place("data.label"), "names a column that data.text names too");
    }
    if (std::ranges::count(columns.label, label) > 1) {
      return InputError(config.Place("data.label"), "names a column twice");
    }
  }
  return columns;
}

std::optional<int> ColumnNumber(std::string_view name) {
  int number;
  if (absl::SimpleAtoi(name, &number) && number >= 0) return number;
  return std::nullopt;
}

bool SameHeading(std::string_view a, std::string_view b) {
  if (std::max(a.size(), b.size()) > kMaxHeadingBytes) return a == b;
  return LooseLabelKey(Trimmed(a)) == LooseLabelKey(Trimmed(b));
}

std::vector<std::string> NamesInHeader(const Config& config) {
  if (config.data.header == false) return {};
  std::vector<std::string> names = NeededColumns(config);
  std::erase_if(names, [](const std::string& name) { return ColumnNumber(name).has_value(); });
  return names;
}

bool OneColumnWillDo(const Config& config) {
  const std::vector<std::string> needed = NeededColumns(config);
  if (!Predicts(config) || !config.data.id.empty() || needed.size() > 1) return false;
  return needed.empty() || ColumnNumber(needed.front()).value_or(0) == 0;
}

}  // namespace shoal
