// Numbers as spreadsheets write them, in any locale.
#ifndef WORKER_IO_TABLE_NUMBERS_H_
#define WORKER_IO_TABLE_NUMBERS_H_

#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/config/data_config.h"
#include "worker/io/spill/spill_array.h"
#include "worker/io/table/labeled_table.h"

namespace shoal {

// A number within a float's range, with this decimal mark. Thousands may be separated by the other
// mark, by spaces or by apostrophes.
std::optional<double> ParseNumber(std::string_view text, DecimalMark mark);

struct NumberColumn {
  SpillArray<float> values;  // There is a value for each sample.
  DecimalMark mark = DecimalMark::kPoint;
};

// The file's labels as numbers, all with the same decimal mark: `given`, else the one that fits
// them all. Where both do, as for "1,250", a comma between semicolons marks decimals, and so does a
// point in other files. It is an error if the labels' form or the separator speaks against that.
absl::StatusOr<NumberColumn> ReadNumbers(const LabeledTable& file,
                                         std::optional<DecimalMark> given);

// Whether `cell` is a word such as "Total".
bool NamesATotal(std::string_view cell);

// Fails if the last row is called a total or has no text, and its label is the sum of the others.
absl::Status CheckForTotals(const LabeledTable& file, DecimalMark mark);

}  // namespace shoal

#endif  // WORKER_IO_TABLE_NUMBERS_H_
