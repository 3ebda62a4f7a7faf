#ifndef WORKER_TASKS_BASE_HOLDOUT_H_
#define WORKER_TASKS_BASE_HOLDOUT_H_

#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/base/permutation.h"
#include "common/base/status_macros.h"
#include "common/config/config.h"
#include "worker/io/spill/spill_array.h"

namespace shoal {

// Which units of `data.train`, such as rows, `data.eval_fraction` holds out: a function of the seed
// and their number alone.
class Holdout {
 public:
  // `data.eval_fraction` is set. At least one unit goes to each side; fewer than two are an error,
  // which calls them `noun`.
  static absl::StatusOr<Holdout> Create(const Config& config, int64_t units, std::string_view noun);

  int64_t held_out() const { return held_out_; }
  bool HoldsOut(int64_t unit) const { return order_.PositionOf(unit) < held_out_; }

  // Returns HoldsOut for every unit, much sooner than a call for each would.
  SpillArray<bool> Flags() const;

  // The units of each side by number, in no useful order. They serve data too large for a list.
  int32_t EvalUnit(int64_t index) const { return order_.At(index); }
  int32_t TrainUnit(int64_t index) const { return order_.At(held_out_ + index); }

 private:
  Holdout(Permutation order, int64_t units, int64_t held_out)
      : order_(order), units_(units), held_out_(held_out) {}

  Permutation order_;
  int64_t units_;
  int64_t held_out_;
};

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

#endif  // WORKER_TASKS_BASE_HOLDOUT_H_
