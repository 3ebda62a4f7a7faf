// What the servers' reports say about the size of a job's tables.
#ifndef PS_COORDINATOR_TABLE_USAGE_H_
#define PS_COORDINATOR_TABLE_USAGE_H_

#include "common/base/monitor/table_metrics.h"
#include "common/protocol/chunk_layout.h"
#include "ps/coordinator/context.h"

namespace shoal::ps {

// Has an entry for each of the job's tables, and for each slot of the placement if there are
// tables. A server that has not been set up in this term counts as storing nothing.
TableMetrics MeasureTables(const Context& context);

// ChunkLayout::buckets, with the size that buckets have by now, so that a Transfer has many small
// ones under way but few large ones. `context` must have its job and a placement.
ChunkRange SizedBuckets(const Context& context);

}  // namespace shoal::ps

#endif  // PS_COORDINATOR_TABLE_USAGE_H_
