#ifndef WORKER_IO_TABLE_HEADER_H_
#define WORKER_IO_TABLE_HEADER_H_

#include "absl/status/statusor.h"
#include "common/config/config.h"
#include "worker/io/table/table.h"

namespace shoal {

// Whether the table's first row is a header: `data.header`, else yes if the job names a column,
// else a guess from the labels or, where there are none, the texts. A row that could be either is
// an error.
absl::StatusOr<bool> HasHeader(const Table& table, const Config& config);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_HEADER_H_
