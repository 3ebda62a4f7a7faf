#ifndef WORKER_TASKS_BASE_HOLDOUT_H_
#define WORKER_TASKS_BASE_HOLDOUT_H_

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/base/permutation.h"
#include "common/config/config.h"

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

  // The units of each side by number, in no useful order. They serve data too large for a list.
  int32_t EvalUnit(int64_t index) const { return order_.At(index); }
  int32_t TrainUnit(int64_t index) const { return order_.At(held_out_ + index); }

 private:
  Holdout(Permutation order, int64_t held_out) : order_(order), held_out_(held_out) {}

  Permutation order_;
  int64_t held_out_;
};

}  // namespace shoal

#endif  // WORKER_TASKS_BASE_HOLDOUT_H_
