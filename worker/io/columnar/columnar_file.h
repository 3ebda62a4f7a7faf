// Parquet and Arrow files. Apache Arrow reads them, in a plug-in that the first Open loads.
#ifndef WORKER_IO_COLUMNAR_COLUMNAR_FILE_H_
#define WORKER_IO_COLUMNAR_COLUMNAR_FILE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "worker/io/columnar/arrow_plugin.h"
#include "worker/io/columnar/column.h"       // IWYU pragma: export
#include "worker/io/columnar/file_format.h"  // IWYU pragma: export
#include "worker/io/files/json_file.h"

namespace shoal {

// An open Parquet or Arrow file. Every error begins with its path. Not thread-safe.
class ColumnarFile {
 public:
  // `row` counts from 0. The visitor may move from the cells.
  using RowVisitor = absl::FunctionRef<absl::Status(int64_t row, absl::Span<Json> cells)>;

  // Reads only the file's description of itself. `format` is FindColumnarFormat's answer.
  static absl::StatusOr<ColumnarFile> Open(const std::string& path, ColumnarFormat format);

  const std::string& path() const { return path_; }
  // Returns "Parquet" or "Arrow".
  std::string_view format_name() const { return FormatName(format_); }
  const std::vector<Column>& columns() const { return columns_; }
  std::vector<std::string> ColumnNames() const;
  // Returns the index of the first column with exactly this name.
  std::optional<int> FindColumn(std::string_view name) const;

  // Returns a place such as "train.parquet: row 1" for row 0.
  std::string Place(int64_t row) const { return RowPlace(path_, row); }

  // Visits every row in order, with a cell for each of `columns`, and stops at the first error.
  // `columns` has at least one index, in any order, and may repeat one. No other column is read,
  // and memory does not grow with the number of rows. Each call starts at the first row.
  absl::Status ForEachRow(absl::Span<const int> columns, RowVisitor visit) const;

 private:
  ColumnarFile(std::string path, ColumnarFormat format) : path_(std::move(path)), format_(format) {}

  std::string path_;
  ColumnarFormat format_;
  std::unique_ptr<ArrowFile> file_;
  std::vector<Column> columns_;
};

// Checks that the files of one data set agree about the columns that are read.
class ShardCheck {
 public:
  // Fails if one of `columns` has another kind or other class names than the column of that name
  // had in an earlier call.
  absl::Status Add(const ColumnarFile& file, absl::Span<const int> columns);

 private:
  struct FirstSeen {
    std::string path;
    Column column;
  };

  std::map<std::string, FirstSeen> columns_;
};

}  // namespace shoal

#endif  // WORKER_IO_COLUMNAR_COLUMNAR_FILE_H_
