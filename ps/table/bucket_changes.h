#ifndef PS_TABLE_BUCKET_CHANGES_H_
#define PS_TABLE_BUCKET_CHANGES_H_

#include <cstdint>

#include "absl/types/span.h"
#include "common/protocol/payload.h"
#include "common/tables/row_block.h"
#include "common/tensors/table_spec.h"

namespace shoal::ps {

// Returns a bucket's state at `version`, from its state at an earlier one and from `changes`, which
// has at least the records that have changed since and are alive. All three are in StateForm, with
// rising ids. Removals need no record: a record's last step says whether it has expired, and a
// candidate that has become a row is among the changed rows.
Payload WithChanges(const RowBlock& base, const RowBlock& changes,
                    absl::Span<const TableSpec> tables, int64_t version);

}  // namespace shoal::ps

#endif  // PS_TABLE_BUCKET_CHANGES_H_
