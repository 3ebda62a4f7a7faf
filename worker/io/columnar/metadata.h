// What the `datasets` library and pandas note about columns in a file's metadata.
#ifndef WORKER_IO_COLUMNAR_METADATA_H_
#define WORKER_IO_COLUMNAR_METADATA_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "worker/io/columnar/column.h"
#include "worker/io/files/json_file.h"

namespace shoal {

// Sets the `class_names` of the columns of integers that `metadata`, the value of the key
// "huggingface", calls a ClassLabel or lists of those. Errors begin with `path`.
absl::Status AddClassNames(const std::string& path, std::string_view metadata,
                           std::vector<Column>& columns);

// Sets `is_index` by `metadata`, the value of the key "pandas", and by pandas' own names.
void MarkIndex(std::string_view metadata, std::vector<Column>& columns);

// Replaces each number in `cell` by its class's name, and -1 by null. An error's message continues
// a sentence about the cell.
absl::Status NameClasses(const std::vector<std::string>& class_names, Json& cell);

}  // namespace shoal

#endif  // WORKER_IO_COLUMNAR_METADATA_H_
