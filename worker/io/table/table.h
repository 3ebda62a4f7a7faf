#ifndef WORKER_IO_TABLE_TABLE_H_
#define WORKER_IO_TABLE_TABLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/io/files/input_error.h"
#include "worker/io/files/utf8.h"

namespace shoal {

// The cells of one file, whatever its format. A header is a row like any other.
class Table {
 public:
  explicit Table(std::string path) : path_(std::move(path)) {}

  // Adds a row that starts at `line` of the file.
  void AddRow(int64_t line, const std::vector<std::string>& cells) {
    rows_.push_back({line, std::ssize(bounds_) - 1, static_cast<int>(cells.size())});
    for (const std::string& cell : cells) bounds_.push_back(std::ssize(text_.append(cell)));
  }

  const std::string& path() const { return path_; }
  int64_t rows() const { return std::ssize(rows_); }
  int columns() const { return rows_.empty() ? 0 : rows_.front().cells; }

  // Returns a cell's text, which is empty beyond the end of a short row.
  std::string_view Cell(int64_t row, int column) const {
    if (column >= rows_[row].cells) return "";
    const int64_t* const bound = &bounds_[rows_[row].first_cell + column];
    return std::string_view(text_).substr(bound[0], bound[1] - bound[0]);
  }

  std::vector<std::string> TrimmedRow(int64_t row) const {
    std::vector<std::string> cells(columns());
    for (int column = 0; column < columns(); ++column) cells[column] = Trimmed(Cell(row, column));
    return cells;
  }

  // Returns the row's place, such as "train.tsv:1042".
  std::string Place(int64_t row) const { return FileLine(path_, rows_[row].line); }

 private:
  struct Row {
    int64_t line;
    int64_t first_cell;
    int cells;
  };

  std::string path_;
  std::vector<Row> rows_;
  std::string text_;                   // All cells, back to back.
  std::vector<int64_t> bounds_ = {0};  // Where each cell starts in text_, then where the last ends.
};

}  // namespace shoal

#endif  // WORKER_IO_TABLE_TABLE_H_
