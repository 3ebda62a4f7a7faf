#ifndef WORKER_IO_TABLE_ROW_SAMPLE_H_
#define WORKER_IO_TABLE_ROW_SAMPLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "common/config/data_config.h"

namespace shoal {

struct SampledRow {
  int64_t line;
  std::vector<std::string> cells;
  int filled;  // How many cells are not blank.
  bool follows_blank;

  // Whether each of `names` is the heading in some cell.
  bool Has(const std::vector<std::string>& names) const;
};

// The first rows of a file as one separator splits them: the evidence for that separator.
struct RowSample {
  char separator;
  std::vector<SampledRow> rows;
  absl::Status status;                     // The fault that ended the rows early, if any.
  int64_t width = 0;                       // The commonest number of cells.
  double share = 0;                        // The share of the rows that have `width` cells.
  bool separators_look_like_prose = true;  // Every separator has a space after it.
  bool separators_are_in_numbers = true;   // Every separator stands between digits.
};

// Samples the first rows of `text`, which starts at the file's `first_line`.
RowSample SampleRows(std::string_view path, std::string_view text, int64_t first_line,
                     char separator, std::optional<Quoting> quoting);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_ROW_SAMPLE_H_
