#ifndef WORKER_IO_TABLE_TABLE_H_
#define WORKER_IO_TABLE_TABLE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/spill/spill_strings.h"

namespace shoal {

// The cells of one file, whatever its format. A header is a row like any other. A large table lies
// on disk, and views of its cells last until a row is added to it or to a table that follows it.
class Table {
 public:
  // Whether a file has lines, which count from 1, or only rows, which count from 0 below a header.
  enum class Places { kLines, kRows };

  explicit Table(std::string path) : path_(std::move(path)) {}

  // Returns an empty table that shares this one's storage, so that any number of files take only a
  // few arrays. This table must be the last of that storage, and may not be changed afterwards.
  Table Next(std::string path) const;

  void set_places(Places places) { places_ = places; }

  // Adds a row that starts at `line` of the file. Fails if the table outgrows disks and memory.
  absl::Status AddRow(int64_t line, const std::vector<std::string>& cells);
  void Clear();

  const std::string& path() const { return path_; }
  int64_t rows() const { return rows_; }
  int columns() const { return columns_; }

  // Returns a cell's text, which is empty beyond the end of a short row.
  std::string_view Cell(int64_t row, int column) const {
    const int64_t cell = store_->rows[first_row_ + row].first_cell + column;
    return cell < store_->rows[first_row_ + row + 1].first_cell ? store_->cells[cell] : "";
  }

  std::vector<std::string> TrimmedRow(int64_t row) const;

  // Returns the row's place, such as "train.tsv:1042".
  std::string Place(int64_t row) const;

 private:
  struct Row {
    int64_t line = 0;
    int64_t first_cell = 0;
  };

  struct Store {
    SpillArray<Row> rows = {Row()};  // The last entry only marks where the cells end.
    SpillStrings cells;
  };

  std::string path_;
  Places places_ = Places::kLines;
  std::shared_ptr<Store> store_ = std::make_shared<Store>();
  int64_t first_row_ = 0;  // The table's first row in the store.
  int64_t rows_ = 0;
  int columns_ = 0;
};

}  // namespace shoal

#endif  // WORKER_IO_TABLE_TABLE_H_
