// Predictions as CSV or TSV, for spreadsheets. docs/running.md gives the columns.
#ifndef PS_RUN_PREDICTION_TABLE_H_
#define PS_RUN_PREDICTION_TABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace shoal::ps {

// The delimiter of the table that a file of this name holds, or nothing if it holds JSON Lines.
std::optional<char> TableDelimiterOf(std::string_view path);

// Turns the workers' lines of JSON into the lines of a table. Its columns follow from the first
// prediction. No text in it can pass for a formula.
class PredictionTable {
 public:
  // `label_separator` joins the classes of a list.
  PredictionTable(char delimiter, std::string label_separator)
      : delimiter_(delimiter), label_separator_(std::move(label_separator)) {}

  // `predictions` has a line for each of the rows that come just before row `end`, counted from 0.
  // The result begins with the header if they are the first rows. A call may be repeated.
  absl::StatusOr<std::string> Format(std::string_view predictions, int64_t end);

 private:
  char delimiter_;
  std::string label_separator_;
  bool has_ids_ = false;
  std::vector<std::string> columns_;  // The columns after `row` and `id`.
};

}  // namespace shoal::ps

#endif  // PS_RUN_PREDICTION_TABLE_H_
