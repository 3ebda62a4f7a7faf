// Which labels mean the same, however spreadsheets and people wrote them.
#ifndef WORKER_IO_LABELS_SPELLING_H_
#define WORKER_IO_LABELS_SPELLING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shoal {

// Returns a key that is the same whether or not accents are composed.
std::string LabelKey(std::string_view label);

// Returns a key that also ignores case, width, spacing and a final full stop.
std::string LooseLabelKey(std::string_view label);

// Returns a key that is the same for the spellings of one number, such as "1", "01", "1.0", "1,0"
// and "1.0e+00". Nothing if `label` is no number.
std::optional<std::string> NumberKey(std::string_view label);

// The name of the class that `label` makes: "1" for "1.0", as spreadsheets, pandas and NumPy add
// decimals to whole numbers, but "3.10" for "3.10".
std::string ClassName(std::string_view label);

std::optional<int64_t> WholeNumber(std::string_view label);

}  // namespace shoal

#endif  // WORKER_IO_LABELS_SPELLING_H_
