#ifndef WORKER_IO_TABLE_DELIMITED_H_
#define WORKER_IO_TABLE_DELIMITED_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/config/data_config.h"
#include "worker/io/table/layout.h"
#include "worker/io/table/table.h"

namespace shoal {

// Reads a DataText's `text` into the empty `table` as rows of cells, at least one, and returns the
// quoting, which is guessed unless it is given. Every row must have the first row's number of
// cells, apart from blank ones at the end. Blank rows are left out, except between the rows of a
// single column, where they are empty texts.
absl::StatusOr<Quoting> ReadDelimited(std::string_view text, const Layout& layout,
                                      std::optional<Quoting> quoting, Table& table);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_DELIMITED_H_
