// A Parquet or Arrow file as a table, whose cells are those that the same JSON Lines would give.
#ifndef WORKER_IO_TABLE_COLUMNAR_ROWS_H_
#define WORKER_IO_TABLE_COLUMNAR_ROWS_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/columnar/columnar_file.h"
#include "worker/io/table/json_lines.h"
#include "worker/io/table/table.h"

namespace shoal {

// Returns a table of one row, the names of the file's columns. While `data.text` is left to a
// guess, pandas' index has no name there, as in its CSV files, unless the job names it.
absl::StatusOr<Table> ReadColumnNames(const ColumnarFile& file, const Config& config);

// Gives the empty `table` a header, and the rows of the file's columns `indices`, each of which is
// read as its entry in `columns` says. The table's columns `numbered` get a class's number in place
// of its name.
absl::Status ReadColumnarRows(const ColumnarFile& file, const std::vector<int>& indices,
                              const std::vector<JsonColumn>& columns,
                              const std::vector<int>& numbered, Table& table);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_COLUMNAR_ROWS_H_
