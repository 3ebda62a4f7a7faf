#ifndef COMMON_CONFIG_TRAIN_CONFIG_H_
#define COMMON_CONFIG_TRAIN_CONFIG_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "common/tensors/precision.h"

namespace shoal {

enum class Direction { kLower, kHigher };

// How much each class counts in the training loss. At most one of the members is set.
struct ClassWeights {
  bool balanced = false;                   // Whether weights are inverse to the classes' counts.
  std::map<std::string, double> by_class;  // A class that is left out weighs 1.

  bool is_set() const { return balanced || !by_class.empty(); }
};

struct TrainConfig {
  int64_t global_batch_size = 32;
  std::optional<int64_t> micro_batch_size;  // Always set if FixesMicroBatches.
  std::optional<Precision> precision;       // Unset until the first worker has chosen.
  double loss_scale = 1024;                 // fp16's scale at the start.
  int64_t loss_scale_growth_steps = 1000;   // Applied steps in a row that double the scale.
  bool recompute_activations = false;
  bool deterministic = false;
  double label_smoothing = 0;
  ClassWeights class_weights;
  std::optional<double> epochs;
  std::optional<int64_t> max_steps;
  std::optional<int64_t> eval_every_steps;
  std::string best_metric;
  std::optional<Direction> best_is;  // Which values of best_metric are better; set if that key is.
  // The job finishes after this many evaluations in a row without a better best_metric.
  std::optional<int64_t> patience;
  // Patience starts anew only when best_metric beats the best so far by more than this.
  double patience_threshold = 0;
  bool drop_last = false;              // Whether an epoch leaves out a last step that is not full.
  int64_t max_skipped_steps = 10;      // This many non-finite steps in a row stop the job.
  double max_skipped_fraction = 0.05;  // A greater share of non-finite steps fails the job.
};

}  // namespace shoal

#endif  // COMMON_CONFIG_TRAIN_CONFIG_H_
