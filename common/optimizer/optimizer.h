#ifndef COMMON_OPTIMIZER_OPTIMIZER_H_
#define COMMON_OPTIMIZER_OPTIMIZER_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/config/optimizer_config.h"
#include "common/config/tables_config.h"
#include "common/optimizer/row_plan.h"
#include "common/optimizer/update_plan.h"
#include "common/protocol/messages.h"
#include "common/tensors/parameters.h"

namespace shoal {

struct Config;

// Decides what a commit does to each tensor: AdamW, LAMB (AdamW with one more factor on each
// tensor's rate) or SGD with the tensor's rate, decay and clamp, or the update of a running
// statistic; and what it does to the rows of each table. It touches no values, holds no state of
// the training, and is thread-safe.
class Optimizer {
 public:
  // A name pattern of the config that matches no tensor or table is InvalidArgument, and so is a
  // group, or a setting of one, that would have no effect.
  static absl::StatusOr<Optimizer> Create(const Config& config, const ParameterList& parameters);

  UpdatePlan Plan(const Commit& commit) const;
  // A table gets NoUpdate if it is frozen or idle, or if the commit skips its step.
  RowPlan PlanRows(const Commit& commit) const;

  // Returns AdamW at a rate of 1 for each tensor whose norms LAMB needs to complete `proposal`, and
  // NoUpdate for the others, which keep their rate: those of `optimizer.no_decay`, for example.
  UpdatePlan PlanMeasurement(const Commit& proposal) const;

 private:
  struct Tensor {
    int64_t end;  // Where the tensor ends in the flat space.
    double lr_scale;
    double weight_decay;
    bool decays;
    UpdateRule update;
    std::optional<std::array<double, 2>> clamp;
  };
  struct TableSettings {
    double lr_scale;
    bool frozen;
    std::optional<std::array<double, 2>> clamp;
  };

  RowRule PlanRowRule(const Commit& commit, size_t table) const;
  // The divisor by which Adam corrects a moment of the tensor or table with this index.
  double BiasCorrection(const Commit& commit, size_t index, double beta) const;
  TensorUpdate PlanTensor(const Commit& commit, size_t index) const;
  AdamwCoefficients Adamw(const Commit& commit, double lr, size_t index) const;

  OptimizerConfig config_;
  float average_momentum_ = 0;  // A step's share under UpdateRule::kMovingAverage.
  std::vector<Tensor> tensors_;
  TableOptimizer table_optimizer_ = TableOptimizer::kSparseAdam;
  std::optional<double> table_eps_;
  std::vector<TableSettings> tables_;
};

// Commit::trust_ratios from what all shards have measured: for each of `tensors` tensors, the norm
// of its weights over that of its direction, or 1 if either is 0. It adds in the order of the
// chunks, which does not depend on the number of shards.
std::vector<double> TrustRatios(std::vector<TensorNorms> parts, size_t tensors);

}  // namespace shoal

#endif  // COMMON_OPTIMIZER_OPTIMIZER_H_
