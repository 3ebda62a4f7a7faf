// Rows of Parquet and Arrow files as records, so that one reader serves those and JSON alike.
#ifndef WORKER_IO_COLUMNAR_RECORDS_H_
#define WORKER_IO_COLUMNAR_RECORDS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/columnar/columnar_file.h"  // IWYU pragma: export
#include "worker/io/files/data_files.h"
#include "worker/io/files/json_records.h"

namespace shoal {

// Returns the first of the columns `names` that `file` has. The error says that the config's `key`
// can name another.
absl::StatusOr<int> ChooseColumn(const ColumnarFile& file, const std::vector<std::string>& names,
                                 std::string_view key);

// Adds to `columns` the one that IdOf reads, if there is one.
absl::Status AddIdColumn(const Config& config, const ColumnarFile& file, std::vector<int>& columns);

// Visits each row as a record whose fields are `columns`, and stops at the first error.
absl::Status ForEachRecord(const ColumnarFile& file, const std::vector<int>& columns,
                           absl::FunctionRef<absl::Status(const Record&)> visit);

// Each reader returns the name of the file's format, and may add remarks to it.
using TextReader =
    absl::FunctionRef<absl::StatusOr<std::string>(std::string_view text, const std::string& path)>;
using ColumnarReader = absl::FunctionRef<absl::StatusOr<std::string>(const ColumnarFile& file)>;

// Gives each file that `key` names, in order, to the reader of its kind, and adds a line to `notes`
// for each format.
absl::Status ReadDataFiles(const Config& config, DataKey key, TextReader read_text,
                           ColumnarReader read_columnar, std::vector<std::string>& notes);

}  // namespace shoal

#endif  // WORKER_IO_COLUMNAR_RECORDS_H_
