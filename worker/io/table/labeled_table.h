// A new format of table gets a reader that returns a Table, as delimited.h and json_lines.h do, and
// a branch in ReadLabeledTable.
#ifndef WORKER_IO_TABLE_LABELED_TABLE_H_
#define WORKER_IO_TABLE_LABELED_TABLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/files/utf8.h"
#include "worker/io/table/columns.h"
#include "worker/io/table/table.h"

namespace shoal {

// One file of texts, with their labels unless the job predicts. Its samples are the rows from
// first_row() on.
struct LabeledTable {
  Table table;
  Columns columns;
  std::string format;  // Tells people how the file was read, and what of that was guessed.
  bool is_json = false;
  bool has_semicolons = false;

  int64_t first_row() const { return columns.header ? 1 : 0; }
  int64_t samples() const { return table.rows() - first_row(); }

  // The cell in the `index`th column of `data.label`.
  std::string_view Label(int64_t row, int index = 0) const {
    return Trimmed(table.Cell(row, columns.label[index]));
  }

  // Returns the id column's cell as JSON: a string, unless a JSON file has another value there.
  std::string Id(int64_t row) const;
};

// Reads the TSV, CSV or JSON Lines files that `pattern`, the value of config key `key`, stands for.
// Together they have at least one sample. No label is empty, except for multi_label.
absl::StatusOr<std::vector<LabeledTable>> ReadLabeledTables(const Config& config,
                                                            std::string_view key,
                                                            const std::string& pattern);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_LABELED_TABLE_H_
