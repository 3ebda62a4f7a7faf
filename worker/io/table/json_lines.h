// JSON objects, as JsonObjects reads them, as the rows of a table.
#ifndef WORKER_IO_TABLE_JSON_LINES_H_
#define WORKER_IO_TABLE_JSON_LINES_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "worker/io/files/json_file.h"
#include "worker/io/table/table.h"

namespace shoal {

// The part of a DataText's text from `first_line` on.
struct JsonSource {
  std::string path;
  std::string_view text;
  int64_t first_line = 1;
};

// A table of one row, the keys of the first object that has the key `wanted`. If that is empty or
// no object has it, they are the first object's.
absl::StatusOr<Table> ReadFirstKeys(const JsonSource& json, const std::string& wanted);

enum class JsonCell {
  kScalar,  // A string's content, a number or a flag as text, and nothing for null.
  kList,    // That, or an array as JSON, and nothing for an absent key.
  kJson,    // Any value as JSON.
};

struct JsonColumn {
  std::string key;  // Matched as a heading is. Every object must have it, but for kList.
  JsonCell kind;
};

// Returns `value` as a cell of `column`. `place` is called for an error.
absl::StatusOr<std::string> CellText(const Json& value, const JsonColumn& column,
                                     absl::FunctionRef<std::string()> place);

// Gives the empty `table` the keys of `columns` as a header, and a row for each object. An absent
// key is an error also for kList if one that is not among `usual_keys` seems to stand in its place.
absl::Status ReadJsonLines(const JsonSource& json, const std::vector<JsonColumn>& columns,
                           const std::vector<std::string>& usual_keys, Table& table);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_JSON_LINES_H_
