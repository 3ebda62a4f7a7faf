#ifndef WORKER_IO_TABLE_COLUMNS_H_
#define WORKER_IO_TABLE_COLUMNS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/table/table.h"

namespace shoal {

// Where a table holds what `data.text`, `data.label` and `data.id` name.
struct Columns {
  bool header = false;
  std::vector<int> text;   // There are one or two columns of text.
  std::vector<int> label;  // A prediction has no label columns.
  std::optional<int> id;   // Only a prediction has an id column.
};

// What a table's first row is. Keys are a header whose order means nothing, and a schema is one
// that cannot be taken for data.
enum class FirstRow { kData, kHeader, kKeys, kSchema };

// Finds columns by name or by number. Without `data.text`, the text is the only column that is
// neither a label nor the id.
absl::StatusOr<Columns> FindColumns(const Table& table, FirstRow first_row, const Config& config);

// Returns the number that `name` spells, or nothing if it is not a column's number.
std::optional<int> ColumnNumber(std::string_view name);

// Whether two headings are equal but for case, spacing and the form of accents.
bool SameHeading(std::string_view a, std::string_view b);

// The columns that the job needs and gives by name, so that a header must have them.
std::vector<std::string> NamesInHeader(const Config& config);

// Whether a table of one column would have all that the job needs.
bool OneColumnWillDo(const Config& config);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_COLUMNS_H_
