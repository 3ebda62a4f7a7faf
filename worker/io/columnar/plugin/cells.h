// Turns Arrow's arrays into JSON values.
#ifndef WORKER_IO_COLUMNAR_PLUGIN_CELLS_H_
#define WORKER_IO_COLUMNAR_PLUGIN_CELLS_H_

#include <arrow/type_fwd.h>

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "worker/io/columnar/column.h"
#include "worker/io/files/json_file.h"

namespace shoal {

Column DescribeField(const arrow::Field& field);

// Checks every offset and index of `stored`, which comes from a file, and returns it in a form that
// ReadCell can read. Its strings become bytes, so that ReadCell finds the row that is not UTF-8.
arrow::Result<std::shared_ptr<arrow::Array>> Validated(const arrow::Array& stored);

// Returns a row of a result of Validated. An error's message continues a sentence about the cell.
absl::StatusOr<Json> ReadCell(const arrow::Array& array, int64_t row);

}  // namespace shoal

#endif  // WORKER_IO_COLUMNAR_PLUGIN_CELLS_H_
