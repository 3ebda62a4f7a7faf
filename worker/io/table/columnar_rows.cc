#include "worker/io/table/columnar_rows.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "common/base/status_macros.h"
#include "worker/io/files/input_error.h"
#include "worker/io/table/columns.h"
#include "worker/io/table/row_reader.h"

namespace shoal {

absl::StatusOr<Table> ReadColumnNames(const ColumnarFile& file, const Config& config) {
  if (file.columns().empty()) return InputError(file.path(), "has no columns");
  const auto is_named = [&data = config.data](const std::string& heading) {
    const auto matches = [&heading](const std::string& name) { return SameHeading(heading, name); };
    return matches(data.id) || std::ranges::any_of(data.label, matches);
  };
  std::vector<std::string> names;
  names.reserve(file.columns().size());
  for (const Column& column : file.columns()) {
    const bool hidden = column.is_index && config.data.text.empty() && !is_named(column.name);
    names.push_back(hidden ? "" : column.name);
  }
  Table table(file.path());
  table.set_places(Table::Places::kRows);
  RETURN_IF_ERROR(table.AddRow(0, names));
  return table;
}

absl::Status ReadColumnarRows(const ColumnarFile& file, const std::vector<int>& indices,
                              const std::vector<JsonColumn>& columns,
                              const std::vector<int>& numbered, Table& table) {
  std::vector<absl::flat_hash_map<std::string, std::string>> numbers(columns.size());
  for (const int column : numbered) {
    const std::vector<std::string>& names = file.columns()[indices[column]].class_names;
    for (size_t number = 0; number < names.size(); ++number) {
      numbers[column].emplace(names[number], absl::StrCat(number));
    }
  }
  std::vector<std::string> cells(columns.size());
  std::ranges::transform(columns, cells.begin(), &JsonColumn::key);
  table.set_places(Table::Places::kRows);
  RETURN_IF_ERROR(table.AddRow(0, cells));
  return file.ForEachRow(indices, [&](int64_t row, absl::Span<Json> values) -> absl::Status {
    const auto place = [&] { return file.Place(row); };
    int64_t bytes = 0;
    for (size_t column = 0; column < columns.size(); ++column) {
      std::string& cell = cells[column];
      ASSIGN_OR_RETURN(cell, CellText(values[column], columns[column], place));
      bytes += std::ssize(cell);
      if (numbers[column].contains(cell)) cell = numbers[column].at(cell);
    }
    if (bytes > RowReader::kMaxRowBytes) {
      return InputError(place(), "the row is longer than the limit of ",
                        Counted(RowReader::kMaxRowBytes, "byte"));
    }
    return table.AddRow(row, cells);
  });
}

}  // namespace shoal
