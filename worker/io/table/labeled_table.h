// A new format of table gets a reader that fills a Table, as delimited.h, json_lines.h and
// columnar_rows.h do, and a branch in ReadLabeledTable.
#ifndef WORKER_IO_TABLE_LABELED_TABLE_H_
#define WORKER_IO_TABLE_LABELED_TABLE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/config/config.h"
#include "worker/io/files/data_files.h"
#include "worker/io/files/utf8.h"
#include "worker/io/table/columns.h"
#include "worker/io/table/table.h"

namespace shoal {

// One file of texts, with their labels unless the job predicts. Its samples are the rows from
// first_row() on.
struct LabeledTable {
  Table table;
  Columns columns;
  std::string format;     // Tells people how the file was read, and what of that was guessed.
  bool is_typed = false;  // Whether the format tells numbers from texts, as JSON and Parquet do.
  bool has_semicolons = false;
  // The classes that the file's metadata gives its one label column, in order. The labels are then
  // among these names.
  std::vector<std::string> class_names;

  int64_t first_row() const { return columns.header ? 1 : 0; }
  int64_t samples() const { return table.rows() - first_row(); }

  // The cell in the `index`th column of `data.label`.
  std::string_view Label(int64_t row, int index = 0) const {
    return Trimmed(table.Cell(row, columns.label[index]));
  }

  // Returns the id column's cell as JSON: a string, unless a typed file has another value there.
  std::string Id(int64_t row) const;
};

// Reads the TSV, CSV, JSON Lines, Parquet or Arrow files that `key` names. Together they have at
// least one sample. No label is empty, except for multi_label.
absl::StatusOr<std::vector<LabeledTable>> ReadLabeledTables(const Config& config, DataKey key);

// Calls `visit` with the file and row of each of `samples`, which rise and count across `files`.
template <typename Visitor>
void ForEachSample(const std::vector<LabeledTable>& files, absl::Span<const int32_t> samples,
                   const Visitor& visit) {
  auto file = files.begin();
  int64_t first = 0;
  for (const int32_t sample : samples) {
    for (; sample >= first + file->samples(); ++file) first += file->samples();
    visit(*file, file->first_row() + sample - first);
  }
}

}  // namespace shoal

#endif  // WORKER_IO_TABLE_LABELED_TABLE_H_
