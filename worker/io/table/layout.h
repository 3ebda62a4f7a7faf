#ifndef WORKER_IO_TABLE_LAYOUT_H_
#define WORKER_IO_TABLE_LAYOUT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/config/config.h"

namespace shoal {

// Where in a file a table of separated cells starts, and what separates them.
struct Layout {
  char separator;          // A single column has RowReader::kNoSeparator.
  int64_t first_line = 1;  // The lines above this one are a title.
};

// A title is looked for in this many rows.
inline constexpr int kMaxTitleRows = 50;

// Guesses what `data.format`, `data.delimiter` and `data.skip_lines` leave open in a DataText's
// `text`: from the row that names the job's columns or, without one, from the shape of the first
// rows. It is an error if a line may be a title or data, or if two separators fit equally well.
absl::StatusOr<Layout> FindLayout(const std::string& path, std::string_view text,
                                  const Config& config);

// Returns `text` from its line `line` on, counting from 1.
std::string_view FromLine(std::string_view text, int64_t line);

// Whether `path` ends with `extension`, in any case, and then perhaps with a packed file's.
bool HasExtension(std::string_view path, std::string_view extension);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_LAYOUT_H_
