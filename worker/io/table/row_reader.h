// Arrow's CSV reader cannot do this job. It silently takes the rest of a file into a cell whose
// quote is never closed, and drops the quotes of `"a" b`. It refuses short rows, separators at a
// row's end and a space before a quote, and its errors count rows rather than lines.
#ifndef WORKER_IO_TABLE_ROW_READER_H_
#define WORKER_IO_TABLE_ROW_READER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/config/data_config.h"

namespace shoal {

// Splits the text of a DataText into rows of cells, leaving out rows that are all blank. With
// Quoting::kCsv, a cell that starts with a quote runs to the closing one, may hold separators and
// line breaks, and spells a quote as two.
class RowReader {
 public:
  static constexpr int64_t kMaxRowBytes = 16 << 20;
  static constexpr int kMaxColumns = 16384;
  // No text holds a NUL, so with this separator a row is one cell.
  static constexpr char kNoSeparator = '\0';

  // `path` and `first_line`, where `text` starts, are for messages. Both views must outlive the
  // reader.
  RowReader(std::string_view path, std::string_view text, int64_t first_line, char separator,
            Quoting quoting)
      : path_(path), rest_(text), separator_(separator), quoting_(quoting), line_(first_line) {}

  // Moves to the next row. False at the end, or on a fault, which status() then gives.
  bool Next();

  const absl::Status& status() const { return status_; }
  const std::vector<std::string>& cells() const { return cells_; }
  int64_t line() const { return row_line_; }                // Where the row starts.
  int64_t blanks_before() const { return blanks_before_; }  // Rows left out right above it.

  // The number of cells, less the blank ones at the row's end.
  int FilledCells() const;

 private:
  absl::Status ReadRow();
  absl::Status ReadQuotedCell(std::string& cell);

  std::string_view path_;
  std::string_view rest_;
  char separator_;
  Quoting quoting_;
  int64_t line_;
  int64_t row_line_ = 0;
  int64_t blanks_before_ = 0;
  bool row_has_quotes_ = false;
  std::vector<std::string> cells_;
  absl::Status status_;
};

}  // namespace shoal

#endif  // WORKER_IO_TABLE_ROW_READER_H_
