#include "worker/io/table/table.h"

#include "absl/log/check.h"
#include "worker/io/columnar/columnar_file.h"
#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"

namespace shoal {

Table Table::Next(std::string path) const {
  Table next(std::move(path));
  next.store_ = store_;
  next.first_row_ = first_row_ + rows_;
  return next;
}

absl::Status Table::AddRow(int64_t line, const std::vector<std::string>& cells) {
  CHECK_EQ(first_row_ + rows_ + 1, std::ssize(store_->rows));
  if (rows_ == 0) columns_ = static_cast<int>(cells.size());
  for (const std::string& cell : cells) store_->cells.push_back(cell);
  store_->rows[first_row_ + rows_++].line = line;
  store_->rows.push_back({.first_cell = store_->cells.size()});
  return SpillSpace::OfProcess().Check();
}

void Table::Clear() {
  store_->rows.resize(first_row_ + 1);
  store_->cells.Truncate(store_->rows.back().first_cell);
  rows_ = 0;
  columns_ = 0;
}

std::vector<std::string> Table::TrimmedRow(int64_t row) const {
  std::vector<std::string> cells(columns());
  for (int column = 0; column < columns(); ++column) cells[column] = Trimmed(Cell(row, column));
  return cells;
}

std::string Table::Place(int64_t row) const {
  const int64_t line = store_->rows[first_row_ + row].line;
  if (places_ == Places::kLines) return FileLine(path_, line);
  return row == 0 ? path_ : RowPlace(path_, line);
}

}  // namespace shoal
