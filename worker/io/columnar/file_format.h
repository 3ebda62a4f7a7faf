#ifndef WORKER_IO_COLUMNAR_FILE_FORMAT_H_
#define WORKER_IO_COLUMNAR_FILE_FORMAT_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace shoal {

enum class ColumnarFormat { kParquet, kArrowFile, kArrowStream };

inline std::string_view FormatName(ColumnarFormat format) {
  return format == ColumnarFormat::kParquet ? "Parquet" : "Arrow";
}

// Tells a Parquet or Arrow file by its first bytes, whatever its name, and returns nothing for any
// other file. Fails if such a file was cut short, or if another file is said to be one, by its name
// or by `data_format`, which is the value of `data.format`.
absl::StatusOr<std::optional<ColumnarFormat>> FindColumnarFormat(const std::string& path,
                                                                 std::string_view data_format);

}  // namespace shoal

#endif  // WORKER_IO_COLUMNAR_FILE_FORMAT_H_
