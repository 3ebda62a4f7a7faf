#ifndef WORKER_TASKS_BASE_ROW_SPLIT_H_
#define WORKER_TASKS_BASE_ROW_SPLIT_H_

#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/status_macros.h"
#include "common/config/config.h"
#include "worker/tasks/base/holdout.h"

namespace shoal {

inline std::vector<int32_t> AllRows(int64_t count) {
  std::vector<int32_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// The rows of `data.train` on each side, rising. Without `data.eval_fraction`, all are for
// training.
struct RowSplit {
  std::vector<int32_t> train;
  std::vector<int32_t> eval;
};

inline absl::StatusOr<RowSplit> SplitRows(const Config& config, int64_t count,
                                          std::string_view noun) {
  if (!config.data.eval_fraction) return RowSplit{AllRows(count)};
  ASSIGN_OR_RETURN(const Holdout holdout, Holdout::Create(config, count, noun));
  RowSplit split;
  for (int32_t row = 0; row < count; ++row) {
    (holdout.HoldsOut(row) ? split.eval : split.train).push_back(row);
  }
  return split;
}

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_ROW_SPLIT_H_
