// The forms of row blocks. Section t is about table t, and no id comes twice in a section.
#ifndef COMMON_TABLES_ROW_FORMS_H_
#define COMMON_TABLES_ROW_FORMS_H_

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "common/config/tables_config.h"
#include "common/tables/row_block.h"
#include "common/tensors/table_spec.h"

namespace shoal {

// How many floats `optimizer` keeps for a row: SparseAdam's first and then second moments, or
// Adagrad's sums of squares.
int OptimizerFloats(const TableSpec& table, TableOptimizer optimizer);

// A request for rows, which has no records.
RowForm IdsForm(absl::Span<const TableSpec> tables);

// A record is a row's gradient, as floats or, with `fixed_point`, as int64. If the table counts,
// one more number of that type follows: how often the id was used, as a plain whole number. The
// section of a frozen table is empty.
RowForm GradientsForm(absl::Span<const TableSpec> tables, bool fixed_point);

// The stored rows of one bucket, for an export or as initial rows. A record is a row's floats.
RowForm WeightsForm(absl::Span<const TableSpec> tables);

// All that a server keeps of one bucket; checkpoints hold this form. A row's record is its floats,
// the optimizer's floats and, if the table expires, its last step as int32. After the sections of
// rows comes a section of candidates for each table, each a CandidateRecord.
RowForm StateForm(absl::Span<const TableSpec> tables, TableOptimizer optimizer);

struct CandidateRecord {
  int32_t count;
  int32_t last_step;  // 0 unless the table expires.
};

// Parses a payload in WeightsForm or StateForm. Returns nothing unless each section's ids rise, and
// belong to their table and to `bucket` of `buckets`.
std::optional<RowBlock> ParseBucket(Payload payload, const RowForm& form,
                                    absl::Span<const TableSpec> tables, int bucket, int buckets);

// Whether a server could have held `state`, a bucket in StateForm, at `version`: its rows and
// candidates are alive then, and its candidates have counts that their tables allow.
bool HasPossibleRecords(const RowBlock& state, absl::Span<const TableSpec> tables, int64_t version);

}  // namespace shoal

#endif  // COMMON_TABLES_ROW_FORMS_H_
